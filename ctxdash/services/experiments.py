"""Which conversations a policy version is compared with, and what the tuner predicted."""

from dataclasses import dataclass
from decimal import Decimal

from django.db.models import Exists, OuterRef, QuerySet

from ctxdash.formats.trimming import Side
from ctxdash.replay import Report
from ctxdash.savings import Comparison, Measures
from ctxdash.services.replays import Tracer, latest_within
from ctxdash.store.models import Conversation, PolicyVersion, Project
from ctxdash.trim import Policy

MOST_CONVERSATIONS = 1000  # The latest, on each side.
_VERSIONS_OFFERED = 20


@dataclass
class Experiment:
    version: PolicyVersion
    has_holdout: bool  # If not, it is after against before.
    earlier: PolicyVersion | None = None  # The policy before; None for full history.

    @property
    def key(self) -> str:
        return f"{self.version.number}-{'holdout' if self.has_holdout else 'before'}"

    @property
    def own(self) -> QuerySet[Conversation]:
        return self._latest.filter(policy_version=self.version.number)

    @property
    def treated(self) -> QuerySet[Conversation]:
        return self.own.filter(side=Side.POLICY, is_mixed=False)

    @property
    def control(self) -> QuerySet[Conversation]:
        unmixed = self._latest.filter(is_mixed=False)
        if self.has_holdout:
            return unmixed.filter(policy_version=self.version.number, side=Side.HOLDOUT)
        if self.earlier:
            return unmixed.filter(policy_version=self.earlier.number, side=Side.POLICY)
        return unmixed.filter(started_at__lt=self.version.created_at).exclude(side=Side.POLICY)

    def comparison(self) -> Comparison:
        return Comparison(measures_of(self.control), measures_of(self.treated))

    def prediction(self) -> tuple[float, Decimal | None] | None:
        """The changes in input and in the bill that a replay of the control side gives."""
        old, new = (self.earlier.policy if self.earlier else Policy("full")), self.version.policy
        tracer = Tracer(with_text="selective" in (old.strategy, new.strategy))
        traces = [tracer.trace(conversation) for conversation in latest_within(self.control)]
        before, after = (Report(p, tracer.summary_model).add_all(traces) for p in (old, new))
        if after.lack or before.lack or not before.total.tokens_after:
            return None
        tokens = after.total.tokens_after / before.total.tokens_after - 1
        if not before.cost_after or after.cost_after is None:
            return tokens, None
        return tokens, after.cost_after / before.cost_after - 1

    @property
    def _latest(self) -> QuerySet[Conversation]:
        return Conversation.objects.filter(project=self.version.project_id).order_by("-started_at")


def measures_of(conversations: QuerySet[Conversation]) -> list[Measures]:
    rows = conversations.values_list("measures", flat=True)[:MOST_CONVERSATIONS]
    return [measures for row in rows if (measures := Measures(*row)).chats]


def experiments_of(project: Project) -> list[Experiment]:
    """Newest first, for the versions that were applied to some conversation."""
    treated = Conversation.objects.filter(
        project=project, policy_version=OuterRef("number"), side=Side.POLICY
    )
    versions = list(project.policy_versions.annotate(was_applied=Exists(treated)))
    found = []
    for at, version in enumerate(versions):
        if not version.was_applied:
            continue
        if version.rollout_pct and version.rollout_pct < 100:
            found.append(Experiment(version, has_holdout=True))
        before = next(
            (v for v in versions[at + 1 :] if v.was_applied or v.rollout_pct != 100), None
        )
        found.append(
            Experiment(version, False, before if before and before.rollout_pct == 100 else None)
        )
    return found[:_VERSIONS_OFFERED]
