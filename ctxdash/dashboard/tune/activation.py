"""What a person should know before a policy replaces the active one."""

from collections.abc import Iterator

from ctxdash.lib.i18n import _
from ctxdash.services.recall.checks import compare_with_active
from ctxdash.store.models import Project
from ctxdash.trim import STRATEGIES, Policy

_NAMED = 6


def warnings_for(project: Project, policy: Policy, *, is_filtered: bool) -> Iterator[str]:
    active, suite = project.active.policy, compare_with_active(project, policy)
    if suite.is_worse:
        lost = ", ".join(suite.newly_lost[:_NAMED]) + "…" * (len(suite.newly_lost) > _NAMED)
        yield (
            _(
                "It does worse on the recall suite: {0} of {1} facts stay in context, against {2} "
                "under the active policy. It loses {3}",
                suite.tried.kept,
                suite.tried.total,
                suite.active.kept,
                lost,
            )
        )
    for name in ("max_input_tokens", "max_messages"):
        old, new = (
            getattr(p, name) if name in STRATEGIES[p.strategy] else None for p in (active, policy)
        )
        if old and not new:
            yield _("It removes the cap {0}, which is {1} now.", name.upper(), f"{old:,}")
    if is_filtered:
        yield _("It was replayed over some of the project's calls, but would apply to all of them.")
