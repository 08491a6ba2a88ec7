"""A project's suite: the scenarios that ship, and its own."""

from collections.abc import Iterable
from typing import IO

from django.db import transaction

from ctxdash.formats.entry import Problem
from ctxdash.formats.fields import cause_of
from ctxdash.formats.json_stream import read_values
from ctxdash.recall import Scenario, shipped_suite
from ctxdash.store.models import Project

MOST_SCENARIOS = 500
_PROBLEMS_LISTED = 20


class BadScenarios(ValueError):
    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def suite_of(project: Project) -> list[Scenario]:
    own = (row.scenario for row in project.scenarios.all())
    return list({scenario.name: scenario for scenario in (*shipped_suite(), *own)}.values())


def read_scenarios(stream: IO[bytes]) -> list[Scenario]:
    """All or none: a suite that silently lacked a scenario would pass for the wrong reason."""
    found: dict[str, Scenario] = {}
    problems = []
    for item in read_values(stream, expected="a scenario"):
        if isinstance(item, Problem):
            problems.append(f"line {item.line}: {item.cause}")
        else:
            try:
                scenario = Scenario.model_validate(item[1])
                if found.setdefault(scenario.name, scenario) is not scenario:
                    raise ValueError(f"the name {scenario.name!r} is used twice")
            except ValueError as error:
                problems.append(f"line {item[0]}: {cause_of(error)}")
        if len(found) > MOST_SCENARIOS:
            raise BadScenarios([f"more than the limit of {MOST_SCENARIOS} scenarios"])
        if len(problems) >= _PROBLEMS_LISTED:
            break
    if problems or not found:
        raise BadScenarios(problems or ["it holds no scenario"])
    return list(found.values())


@transaction.atomic
def save_scenarios(project: Project, scenarios: Iterable[Scenario]) -> None:
    """One whose name is taken replaces the old one."""
    for scenario in scenarios:
        definition = {"definition": scenario.as_dict()}
        project.scenarios.update_or_create(name=scenario.name, defaults=definition)
