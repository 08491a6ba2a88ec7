"""What a project's rehearsals say of each policy."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from ctxdash.rehearsal.agreement import Verdict
from ctxdash.services.rehearsal.results import Results
from ctxdash.store.models import Project, Rehearsal
from ctxdash.trim import Policy


class LatestVerdicts:
    """What the latest decisive rehearsal of each policy in a project found."""

    def __init__(self, project: Project) -> None:
        self._results: dict[Hashable, Results] = {}
        by_cuts = defaultdict(list)
        for rehearsal in project.rehearsals.all():
            by_cuts[_cuts_of(rehearsal.policy)].append(rehearsal)
        for cuts, alike in by_cuts.items():
            if results := next(_decisive(alike), None):
                self._results[cuts] = results

    def of(self, policy: Policy) -> Verdict | None:
        results = self._results.get(_cuts_of(policy)) if self._results else None
        return results.verdict if results else None

    def passed(self) -> list[Policy]:
        return [
            replace(results.rehearsal.policy, cache="off")
            for results in self._results.values()
            if results.verdict == Verdict.NO_WORSE
        ]


def passed_policies(project: Project) -> list[Policy]:
    """Lists the policies whose latest rehearsal in the project found them no worse.

    Each has `cache` off, since cache marks change no answer: see `cuts_alike`.
    """
    return LatestVerdicts(project).passed()


def latest_rehearsal(project: Project, policy: Policy) -> Results | None:
    """Gives the rehearsal that stands for the policy, or else its newest unfinished one."""
    alike = [each for each in project.rehearsals.all() if cuts_alike(each.policy, policy)]
    if not alike:
        return None
    return next(_decisive(alike), None) or Results(alike[0])


def cuts_alike(one: Policy, other: Policy) -> bool:
    """Tells whether two policies differ only in cache marks, and in fields that they don't read."""
    return _cuts_of(one) == _cuts_of(other)


def _decisive(rehearsals: list[Rehearsal]) -> Iterator[Results]:
    """Yields those that ran to their end, or had already found their policy worse."""
    for results in map(Results, rehearsals):
        if results.is_complete or results.verdict == Verdict.WORSE:
            yield results


def _cuts_of(policy: Policy) -> Hashable:
    patterns = tuple(policy.pin_patterns) if policy.spec.pins_facts else ()
    return str(replace(policy, cache="off")), patterns
