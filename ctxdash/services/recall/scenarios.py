"""A project's suite: the scenarios that ship, and its own."""

from collections.abc import Iterable
from typing import IO

from django.db import transaction

from ctxdash.formats.entry import Problem
from ctxdash.formats.fields import cause_of
from ctxdash.formats.json_stream import read_values
from ctxdash.lib.i18n import gettext_noop
from ctxdash.recall import Scenario, shipped_suite
from ctxdash.store.models import Project

MOST_SCENARIOS = 500
_PROBLEMS_LISTED = 20


class BadScenarios(ValueError):
    """A file of scenarios was refused, for the problems listed."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def suite_of(project: Project) -> list[Scenario]:
    """Returns the shipped scenarios and the project's own, which replace any of the same name."""
    by_name = {scenario.name: scenario for scenario in shipped_suite()}
    for row in project.scenarios.all():
        scenario = row.scenario
        by_name[scenario.name] = scenario
    return list(by_name.values())


def read_scenarios(stream: IO[bytes]) -> list[Scenario]:
    """Reads all of a file's scenarios, or raises BadScenarios.

    A suite that silently lacked a scenario would pass for the wrong reason.
    """
    found: dict[str, Scenario] = {}
    problems = []
    for item in read_values(stream, expected=gettext_noop("a scenario")):
        if isinstance(item, Problem):
            problems.append(
                gettext_noop("line %(line)s: %(cause)s") % {"line": item.line, "cause": item.cause}
            )
        else:
            line, definition = item
            try:
                scenario = Scenario.model_validate(definition)
                if scenario.name in found:
                    raise ValueError(
                        gettext_noop("the name %(name)s is used twice")
                        % {"name": repr(scenario.name)}
                    )
                found[scenario.name] = scenario
            except ValueError as error:
                problems.append(
                    gettext_noop("line %(line)s: %(cause)s")
                    % {"line": line, "cause": cause_of(error)}
                )
        if len(found) > MOST_SCENARIOS:
            raise BadScenarios(
                [
                    gettext_noop("more than the limit of %(limit)s scenarios")
                    % {"limit": MOST_SCENARIOS}
                ]
            )
        if len(problems) >= _PROBLEMS_LISTED:
            break
    if problems:
        raise BadScenarios(problems)
    if not found:
        raise BadScenarios([gettext_noop("it holds no scenario")])
    return list(found.values())


@transaction.atomic
def save_scenarios(project: Project, scenarios: Iterable[Scenario]) -> None:
    """Stores scenarios as the project's own. One whose name is taken replaces the old one."""
    for scenario in scenarios:
        definition = {"definition": scenario.as_dict()}
        project.scenarios.update_or_create(name=scenario.name, defaults=definition)


def warnings_about(scenarios: Iterable[Scenario]) -> list[str]:
    """Lists what may be a slip in any of the scenarios, each after its scenario's name."""
    return [f"{scenario.name}: {doubt}" for scenario in scenarios for doubt in scenario.doubts()]
