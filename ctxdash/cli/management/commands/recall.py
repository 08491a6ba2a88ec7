import json
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from django import forms
from django.core.management import CommandError
from django.db import transaction

from ctxdash.cli import base
from ctxdash.lib.i18n import ngettext
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.recall import Scenario
from ctxdash.services import jobs
from ctxdash.services.projects import ensure_project
from ctxdash.services.recall import runs
from ctxdash.services.recall.results import Cell, Column, Rate, Results
from ctxdash.services.recall.scenarios import BadScenarios, read_scenarios, suite_of
from ctxdash.services.recall.spending import spent_on
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Project, RecallRun
from ctxdash.trim import STRATEGIES, Policy


class Command(base.Command):
    help = "Plant facts, ask for them later, and see what each policy forgot."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--scenarios", type=Path, metavar="FILE", help="default: the project's suite")
        add("--strategies", type=_strategies, metavar="A,B", help="default: the active policy")
        add("--model", type=base.model_name, default="", help="also ask this model")
        add(
            "--summary-model",
            type=base.model_name,
            default="",
            help="default: the built-in summariser",
        )
        add("--repeats", type=_repeats, default=runs.DEFAULT_REPEATS, help="default: %(default)s")
        add("--max-cost", type=_dollars, metavar="USD", help=f"default: {runs.DEFAULT_CAP}")
        add("--min-pass", type=base.share, metavar="X", help="exit with 1 below this share")
        add("--resume", type=base.whole_number, metavar="RUN", help="go on with a stopped run")
        add("--json", action="store_true")
        base.add_policy_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        project = ensure_project(options["project"])
        chosen = _policies(options)
        run = (
            _resumed(project, options) if options["resume"] else _planned(project, chosen, options)
        )
        results = _carry_out(run, options)
        if options["json"]:
            self.stdout.write(json.dumps(_as_dict(results), indent=2, ensure_ascii=False))
        else:
            self.stdout.write("\n".join(_table(results)))
        if results.run.state != RecallRun.State.DONE or results.failed_calls:
            why = (
                " ".join(results.run.notices)
                or f"{ngettext('{0} call', '{0} calls', results.failed_calls)} failed."
            )
            if results.run.state != RecallRun.State.DONE or options["min_pass"] is not None:
                higher = " with a higher --max-cost" * ("spending cap" in why)
                raise CommandError(
                    f"The run is incomplete. {why} To go on: --resume {run.pk}{higher}"
                )
            base.notice(f"{why} To make them again: --resume {run.pk}")
        if options["min_pass"] is not None:
            _judge(results.columns[1:] or results.columns, run, options["min_pass"])


def _policies(options: dict[str, Any]) -> list[Policy]:
    named = [base.policy_from(options | {"strategy": s}) for s in options["strategies"] or ()]
    return [policy for policy in named or [base.policy_from(options)] if policy]


def _planned(project: Project, chosen: list[Policy], options: dict[str, Any]) -> RecallRun:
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


def _resumed(project: Project, options: dict[str, Any]) -> RecallRun:
    if _policies(options) or any(options[n] for n in ("scenarios", "model", "summary_model")):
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


def _carry_out(run: RecallRun, options: dict[str, Any]) -> Results:
    with transaction.atomic():  # So that no worker takes it first.
        if options["resume"]:
            runs.resume_run(run, run.cap_usd)
        else:
            runs.start_run(run, from_suite=not options["scenarios"])
        lease = jobs.claim(RecallRun, run.pk)
    if lease is None:
        raise CommandError(f"{run} is under way elsewhere.")
    try:
        with base.progress(total=runs.progress_of(run).total, desc=str(run)) as bar:
            lease.carry_out(lambda held: runs.carry_on(held, bar.update))
    except KeyboardInterrupt:
        jobs.cancel(RecallRun, run.pk)
        base.notice(f"Cancelled. To go on: --resume {run.pk}")
        raise
    return Results(RecallRun.objects.get(pk=run.pk))


def _as_dict(results: Results) -> dict[str, Any]:
    return {
        "results": [cell.as_dict() for cell in results.cells.values()],
        "policies": [column.as_dict() for column in results.columns],
        "run": results.run.pk,
        "state": results.run.state,
        "failed_calls": results.failed_calls,
    }


def _table(results: Results) -> Iterator[str]:
    def line(cells: list[Any], name: str) -> str:
        return "".join(f"{cell!s:>15}" for cell in cells) + f"  {name}"

    columns = results.columns
    yield line([column.policy.strategy for column in columns], "")
    for scenario, cells in results.rows:
        fault = " (the model fails it with full history)" * bool(
            cells[0] and cells[0].is_models_fault
        )
        yield line([*map(_shown, cells)], base.printable(scenario.name) + fault)
    yield ""
    yield line([column.in_context for column in columns], "in context")
    if results.run.model:
        yield line(
            [column.answered for column in columns], "answered, of those that full history passed"
        )
    yield line(
        [f"{c.input_tokens:,.0f} ({percent(c.token_share)})" for c in columns], "input tokens"
    )
    if results.run.model:
        yield line(
            [money(c.cost_a_message) if c.latency_ms else "-" for c in columns],
            "a message, with summaries",
        )
        yield line(
            [f"{c.latency_ms:,.0f} ms" if c.latency_ms else "-" for c in columns], "median latency"
        )
    yield from ("", *(str(column.policy) for column in columns[1:]))
    if results.failed_calls:
        yield "! marks a cell with failed calls, which count neither way."
    if spent := spent_on(results.run):
        yield f"Spent {money(spent)}."


def _shown(cell: Cell | None) -> str:
    if cell is None:
        return ""
    context = "-" if not cell.scenario.needed else "kept" if cell.trial.in_context else "LOST"
    if cell.is_untested:
        return "no summary"
    return f"{context} {cell.answered}" + "!" * bool(cell.failed_calls) if cell.answers else context


def _judge(columns: list[Column], run: RecallRun, mark: float) -> None:
    def below(name: str, rate: Rate) -> str:
        return (
            f"{name} {rate} ({percent_down(rate.share)})"
            if rate.share is not None and rate.share < mark
            else ""
        )

    misses = []
    for column in columns:
        found = [below("in context", column.in_context), below("answered", column.answered)]
        if run.model and not column.answered.of:
            found.append("the model fails every scenario even with full history")
        misses += [f"{column.policy.brief}: {miss}" for miss in found if miss]
    if misses:
        raise CommandError(f"Below the mark of {percent_down(mark)}. {'; '.join(misses)}.")


def _strategies(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    if not names or set(names) - STRATEGIES.keys():
        raise ArgumentTypeError(f"choose among {', '.join(STRATEGIES)}")
    return names


def _repeats(text: str) -> int:
    if not 1 <= (repeats := base.whole_number(text)) <= runs.MOST_REPEATS:
        raise ArgumentTypeError(f"give 1 to {runs.MOST_REPEATS}")
    return repeats


def _dollars(text: str) -> Decimal:
    try:
        return forms.DecimalField(min_value=0, max_digits=12, decimal_places=6).clean(
            text.lstrip("$")
        )
    except forms.ValidationError:
        raise ArgumentTypeError("give an amount in dollars, such as 2.50") from None
