"""Which conversations a policy version is compared with, and what the tuner predicted."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import groupby

from django.db.models import Exists, OuterRef, QuerySet

from ctxdash.formats.trimming import Side
from ctxdash.replay import Report
from ctxdash.savings.comparison import Comparison
from ctxdash.savings.measures import Measures
from ctxdash.services.replay.loading import ConversationLoader, latest_within
from ctxdash.store.models import Conversation, PolicyVersion, Project
from ctxdash.trim import Policy

MOST_CONVERSATIONS = 1000  # The latest, on each side.
_VERSIONS_OFFERED = 20


@dataclass
class Experiment:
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

    def comparison(self) -> Comparison:
        sides = [self.control, self.treated]
        if self.has_holdout:  # Both over the same time, however unequal their shares.
            times = (side.values_list("started_at", flat=True) for side in sides)
            if starts := [
                t for each in times for t in each[MOST_CONVERSATIONS - 1 : MOST_CONVERSATIONS]
            ]:
                sides = [side.filter(started_at__gte=max(starts)) for side in sides]
        return Comparison(measures_of(sides[0]), measures_of(sides[1]), self.has_holdout)

    def prediction(self) -> tuple[float, Decimal | None] | None:
        """The changes in input and in the bill that a replay of the control side gives."""
        old, new = (self.earlier.policy if self.earlier else Policy("full")), self.version.policy
        loader = ConversationLoader(with_text=old.spec.needs_text or new.spec.needs_text)
        prepared = [loader.load(conversation) for conversation in latest_within(self.control)]
        before, after = (Report(p, loader.summary_model).add_all(prepared) for p in (old, new))
        if after.obstacle or before.obstacle or not before.total.tokens_after:
            return None
        tokens = after.total.tokens_after / before.total.tokens_after - 1
        if not before.cost_after or after.cost_after is None:
            return tokens, None
        return tokens, after.cost_after / before.cost_after - 1

    @property
    def _latest(self) -> QuerySet[Conversation]:
        return Conversation.objects.filter(project=self.version.project_id).order_by("-started_at")


def measures_of(conversations: QuerySet[Conversation]) -> list[Measures]:
    measured = (each.measured for each in conversations.only("measures")[:MOST_CONVERSATIONS])
    return [measures for measures in measured if measures.chats]


def experiments_of(project: Project) -> list[Experiment]:
    """Newest first, for the versions that were applied to some conversation."""
    treated = Conversation.objects.filter(
        project=project, series=OuterRef("series"), first_side=Side.POLICY
    )
    versions = project.policy_versions.annotate(was_applied=Exists(treated))
    series = [list(each) for _, each in groupby(versions, lambda version: version.series)]
    found = []
    for at, (version, *rest) in enumerate(series):
        if not version.was_applied:
            continue
        since = (rest[-1] if rest else version).created_at
        if version.has_holdout:
            found.append(Experiment(version, since, has_holdout=True))
        before = next(
            (v for v, *_ in series[at + 1 :] if v.was_applied or v.rollout_pct != 100), None
        )
        found.append(
            Experiment(
                version, since, False, before if before and before.rollout_pct == 100 else None
            )
        )
    return found[:_VERSIONS_OFFERED]
