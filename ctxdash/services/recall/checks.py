"""The free check of a policy against a project's suite, quick enough for a page."""

import json
from typing import NamedTuple

from ctxdash.lib.text_caches import text_cache
from ctxdash.recall import Scenario, play
from ctxdash.services.recall.columns import without_cache
from ctxdash.services.recall.scenarios import suite_of
from ctxdash.store.models import Project
from ctxdash.trim import Policy


class SuiteResult(NamedTuple):
    kept: int
    lost: list[str]  # Scenarios, by name.

    @property
    def total(self) -> int:
        return self.kept + len(self.lost)


class SuiteComparison(NamedTuple):
    tried: SuiteResult
    active: SuiteResult

    @property
    def newly_lost(self) -> list[str]:
        return [name for name in self.tried.lost if name not in self.active.lost]

    @property
    def is_worse(self) -> bool:
        return self.tried.kept < self.active.kept


def compare_with_active(project: Project, policy: Policy) -> SuiteComparison:
    suite = [scenario for scenario in suite_of(project) if scenario.needed]
    return SuiteComparison(_check(suite, policy), _check(suite, project.active.policy))


def _check(suite: list[Scenario], policy: Policy) -> SuiteResult:
    lost = []
    for scenario in suite:
        if not _in_context(json.dumps(scenario.as_dict()), without_cache(policy)):
            lost.append(scenario.name)
    return SuiteResult(kept=len(suite) - len(lost), lost=lost)


@text_cache(5000)
def _in_context(scenario_json: str, policy: Policy) -> bool:
    return play(Scenario.model_validate_json(scenario_json), policy, probes=False).in_context
