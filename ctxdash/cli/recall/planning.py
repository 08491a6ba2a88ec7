"""Turns the command's flags into a run, new or resumed."""

from pathlib import Path
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base
from ctxdash.lib.i18n import ngettext
from ctxdash.lib.numbers import money
from ctxdash.recall import Scenario
from ctxdash.services.recall import runs
from ctxdash.services.recall.scenarios import BadScenarios, read_scenarios, suite_of
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Project, RecallRun
from ctxdash.trim import STRATEGIES, Policy


def chosen_policies(options: dict[str, Any]) -> list[Policy]:
    named = [base.policy_from(options | {"strategy": s}) for s in options["strategies"] or ()]
    return [policy for policy in named or [base.policy_from(options)] if policy]


def planned_run(project: Project, chosen: list[Policy], options: dict[str, Any]) -> RecallRun:
    scenarios = _read(options["scenarios"]) if options["scenarios"] else suite_of(project)
    for scenario in scenarios:
        for doubt in scenario.doubts():
            base.notice(f"{scenario.name}: {doubt}")
    policies = chosen or [project.active.policy]
    if not (
        chosen or options["model"] or options["summary_model"] or options["min_pass"] is not None
    ):
        policies += [Policy(name) for name in STRATEGIES if name != policies[0].strategy]
    fields = {name: options[name] for name in ("model", "summary_model", "repeats")}
    run = runs.new_run(project, scenarios, policies, author="command line", **fields)
    try:
        for model in filter(None, (run.model, run.summary_model)):
            Upstreams(project).endpoint(model)
    except NoUpstream as error:
        raise CommandError(str(error), returncode=2) from None
    if (estimate := runs.estimate(run)).calls:
        unpriced = " and ".join(estimate.unpriced)
        if unpriced and options["max_cost"] is not None:
            raise CommandError(
                f"--max-cost needs a price for {unpriced}: add it in the admin.", returncode=2
            )
        run.cap_usd = runs.DEFAULT_CAP if options["max_cost"] is None else options["max_cost"]
        cost = f"about {money(estimate.cost)}, under a cap of {money(run.cap_usd)}"
        cost = f"no cap binds {unpriced}, which has no price" if unpriced else cost
        base.notice(
            f"{ngettext('{0} call', '{0} calls', estimate.calls)}, {estimate.input_tokens:,} input tokens: {cost}."
        )
    return run


def resumed_run(project: Project, options: dict[str, Any]) -> RecallRun:
    if chosen_policies(options) or any(options[n] for n in ("scenarios", "model", "summary_model")):
        base.notice("A resumed run keeps its own scenarios, policies and models.")
    run = project.recall_runs.filter(pk=options["resume"]).first()
    if run is None:
        raise CommandError(f"{project} has no run {options['resume']}.", returncode=2)
    run.cap_usd = run.cap_usd if options["max_cost"] is None else options["max_cost"]
    return run


def _read(path: Path) -> list[Scenario]:
    try:
        with base.opened(str(path)) as stream:
            return read_scenarios(stream)
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}", returncode=2) from None
    except BadScenarios as error:
        raise CommandError(
            "\n".join(f"{path}: {p}" for p in error.problems), returncode=2
        ) from None
