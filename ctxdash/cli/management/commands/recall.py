"""The `recall` command: reads its flags, carries out the run, and sets the exit code."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from decimal import Decimal
from pathlib import Path
from typing import Any

from django import forms
from django.core.management import CommandError
from django.db import transaction

from ctxdash.cli import base
from ctxdash.cli.recall.planning import chosen_policies, planned_run, resumed_run
from ctxdash.cli.recall.report import enforce_pass_mark, results_as_dict, table_lines
from ctxdash.lib.i18n import ngettext
from ctxdash.services import jobs
from ctxdash.services.projects import ensure_project
from ctxdash.services.recall import runs
from ctxdash.services.recall.results import Results
from ctxdash.services.recall.spending import SpendingCapReached
from ctxdash.store.models import RecallRun
from ctxdash.trim import STRATEGIES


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
        chosen = chosen_policies(options)
        run = (
            resumed_run(project, options)
            if options["resume"]
            else planned_run(project, chosen, options)
        )
        reached_cap = _carry_out(run, options)
        results = Results(RecallRun.objects.get(pk=run.pk))
        if options["json"]:
            self.stdout.write(json.dumps(results_as_dict(results), indent=2, ensure_ascii=False))
        else:
            self.stdout.write("\n".join(table_lines(results)))
        if results.run.state != RecallRun.State.DONE or results.failed_calls:
            why = (
                " ".join(results.run.notices)
                or f"{ngettext('{0} call', '{0} calls', results.failed_calls)} failed."
            )
            if results.run.state != RecallRun.State.DONE or options["min_pass"] is not None:
                higher = " with a higher --max-cost" if reached_cap else ""
                raise CommandError(
                    f"The run is incomplete. {why} To go on: --resume {run.pk}{higher}"
                )
            base.notice(f"{why} To make them again: --resume {run.pk}")
        if options["min_pass"] is not None:
            enforce_pass_mark(results.columns[1:] or results.columns, run, options["min_pass"])


def _carry_out(run: RecallRun, options: dict[str, Any]) -> bool:
    """Does the run in this process, and returns whether its spending cap stopped it."""
    reached_cap = False

    def work(held: jobs.Lease[RecallRun]) -> None:
        nonlocal reached_cap
        try:
            runs.carry_on(held, bar.update)
        except SpendingCapReached:
            reached_cap = True
            raise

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
            lease.carry_out(work)
    except KeyboardInterrupt:
        jobs.cancel(RecallRun, run.pk)
        base.notice(f"Cancelled. To go on: --resume {run.pk}")
        raise
    return reached_cap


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
