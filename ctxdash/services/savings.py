"""Which conversations a policy version is compared with, and what the tuner predicted."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from ctxdash.formats.trimming import Side
from ctxdash.replay import Report
from ctxdash.savings.comparison import SavingsComparison
from ctxdash.savings.measures import Measures
from ctxdash.services.replay.loading import ConversationLoader, latest_within
from ctxdash.store.models import Conversation, PolicyVersion, Project
from ctxdash.trim import Policy

MOST_CONVERSATIONS = 1000  # The latest, on each side.
_VERSIONS_OFFERED = 20


class Prediction(NamedTuple):
    input_change: float
    cost_change: Decimal | None  # None where there is no price.


@dataclass
class SavingsSides:
    """The conversations under a policy version, and those that they are compared with."""

    version: PolicyVersion  # The latest of its series.
    since: datetime
    has_holdout: bool  # If not, it is after against before.
    earlier: PolicyVersion | None = None  # The policy before; None for full history.

    @property
    def key(self) -> str:
        return f"{self.version.number}-{'holdout' if self.has_holdout else 'before'}"

    @property
    def treated(self) -> QuerySet[Conversation]:
        return self._latest.filter(series=self.version.series, first_side=Side.POLICY)

    @property
    def control(self) -> QuerySet[Conversation]:
        if self.has_holdout:
            return self._latest.filter(series=self.version.series, first_side=Side.HOLDOUT)
        if self.earlier:
            return self._latest.filter(series=self.earlier.series, first_side=Side.POLICY)
        return self._latest.filter(started_at__lt=self.since).exclude(first_side=Side.POLICY)

    def compare(self) -> SavingsComparison:
        control = self.control
        treated = self.treated
        # Both sides of a holdout cover the same time, however unequal their shares.
        if self.has_holdout and (start := _common_start(control, treated)):
            control = control.filter(started_at__gte=start)
            treated = treated.filter(started_at__gte=start)
        return SavingsComparison(
            control=measures_of(control),
            treated=measures_of(treated),
            is_randomised=self.has_holdout,
        )

    def predict(self) -> Prediction | None:
        """Replays the control side under both policies. Returns None if that can't be done."""
        old = self.earlier.policy if self.earlier else Policy("full")
        new = self.version.policy
        loader = ConversationLoader(with_text=old.spec.needs_text or new.spec.needs_text)
        loaded = [loader.load(conversation) for conversation in latest_within(self.control)]
        before = Report(old, loader.summary_model).add_all(loaded)
        after = Report(new, loader.summary_model).add_all(loaded)
        if after.obstacle or before.obstacle or not before.total.tokens_after:
            return None
        input_change = after.total.tokens_after / before.total.tokens_after - 1
        if not before.cost_after or after.cost_after is None:
            return Prediction(input_change, cost_change=None)
        return Prediction(input_change, cost_change=after.cost_after / before.cost_after - 1)

    @property
    def _latest(self) -> QuerySet[Conversation]:
        return Conversation.objects.filter(project=self.version.project_id).order_by("-started_at")


def _common_start(*sides: QuerySet[Conversation]) -> datetime | None:
    """Returns the time since which no side has too many conversations; None if none ever has."""
    starts: list[datetime] = []
    for side in sides:
        times = side.values_list("started_at", flat=True)
        starts.extend(times[MOST_CONVERSATIONS - 1 : MOST_CONVERSATIONS])
    return max(starts, default=None)


def measures_of(conversations: QuerySet[Conversation]) -> list[Measures]:
    measured = (each.measured for each in conversations.only("measures")[:MOST_CONVERSATIONS])
    return [measures for measures in measured if measures.chats]


def savings_sides_of(project: Project) -> list[SavingsSides]:
    """Lists what can be compared for each version that was applied, newest first."""
    treated = Conversation.objects.filter(
        project=project, series=OuterRef("series"), first_side=Side.POLICY
    )
    versions = project.policy_versions.annotate(was_applied=Exists(treated))
    all_series = [list(each) for _, each in groupby(versions, lambda version: version.series)]
    choices = []
    for index, series in enumerate(all_series):
        latest = series[0]
        if not latest.was_applied:
            continue
        since = series[-1].created_at
        if latest.has_holdout:
            choices.append(SavingsSides(latest, since, has_holdout=True))
        # A version that was for everyone but met no traffic is passed over.
        older = (each[0] for each in all_series[index + 1 :])
        before = next((v for v in older if v.was_applied or v.rollout_pct != 100), None)
        earlier = before if before and before.rollout_pct == 100 else None
        choices.append(SavingsSides(latest, since, has_holdout=False, earlier=earlier))
    return choices[:_VERSIONS_OFFERED]
