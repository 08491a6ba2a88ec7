"""Turns the command's flags into a run, new or resumed."""

from pathlib import Path
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base, spending
from ctxdash.recall import Scenario
from ctxdash.services.recall import runs
from ctxdash.services.recall.scenarios import BadScenarios, read_scenarios, suite_of, warnings_about
from ctxdash.store.models import Project, RecallRun
from ctxdash.trim import STRATEGIES, Policy


def chosen_policies(options: dict[str, Any]) -> list[Policy]:
    """Returns the policies that the flags ask for, which may be none."""
    options = options | {"cache": None}  # It changes nothing that is remembered.
    if strategies := options["strategies"]:
        policies = [base.policy_from(options | {"strategy": name}) for name in strategies]
    else:
        policies = [base.policy_from(options)]
    return [policy for policy in policies if policy]


def planned_run(project: Project, chosen: list[Policy], options: dict[str, Any]) -> RecallRun:
    """Returns a new run, not yet saved, and tells the user what its calls should cost."""
    scenarios = _read_file(options["scenarios"]) if options["scenarios"] else suite_of(project)
    for warning in warnings_about(scenarios):
        base.notice(warning)
    run = runs.new_run(
        project,
        scenarios,
        chosen or _default_policies(project, options),
        author="command line",
        model=options["model"],
        summary_model=options["summary_model"],
        repeats=options["repeats"],
    )
    spending.require_upstreams(project, run.model, run.summary_model)
    estimate = runs.estimate(run)
    if estimate.calls:
        run.cap_usd = spending.spending_cap(estimate, options["max_cost"])
        base.notice(spending.describe_estimate(estimate, run.cap_usd))
    return run


def resumed_run(project: Project, options: dict[str, Any]) -> RecallRun:
    """Returns the run that --resume names, with --max-cost as its cap if that is given."""
    names_a_model = options["model"] or options["summary_model"]
    if chosen_policies(options) or options["scenarios"] or names_a_model:
        base.notice("A resumed run keeps its own scenarios, policies and models.")
    run = project.recall_runs.filter(pk=options["resume"]).first()
    if run is None:
        raise CommandError(f"{project} has no run {options['resume']}.", returncode=2)
    if options["max_cost"] is not None:
        run.cap_usd = options["max_cost"]
    return run


def _default_policies(project: Project, options: dict[str, Any]) -> list[Policy]:
    """Returns the active policy and, for a free run with no pass mark, every other strategy."""
    active = project.active.policy
    if options["model"] or options["summary_model"] or options["min_pass"] is not None:
        return [active]
    others = [Policy(name) for name in STRATEGIES if name != active.strategy]
    return [active, *others]


def _read_file(path: Path) -> list[Scenario]:
    try:
        with base.opened(str(path)) as stream:
            return read_scenarios(stream)
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}", returncode=2) from None
    except BadScenarios as error:
        lines = [f"{path}: {problem}" for problem in error.problems]
        raise CommandError("\n".join(lines), returncode=2) from None
