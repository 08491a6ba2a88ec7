"""The `recall` command: reads its flags, carries out the run, and sets the exit code."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import transaction

from ctxdash.cli import base, spending
from ctxdash.cli.recall.planning import chosen_policies, planned_run, resumed_run
from ctxdash.cli.recall.report import enforce_pass_mark, results_as_dict, table_lines
from ctxdash.services import jobs
from ctxdash.services.projects import ensure_project
from ctxdash.services.recall import runs
from ctxdash.services.recall.results import Results
from ctxdash.services.spending import DEFAULT_CAP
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
        add("--max-cost", type=spending.dollars, metavar="USD", help=f"default: {DEFAULT_CAP}")
        add("--min-pass", type=base.share, metavar="X", help="exit with 1 below this share")
        add("--resume", type=base.whole_number, metavar="RUN", help="go on with a stopped run")
        add("--json", action="store_true")
        base.add_policy_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        project = ensure_project(options["project"])
        chosen = chosen_policies(options)
        if options["resume"]:
            run = resumed_run(project, options)
        else:
            run = planned_run(project, chosen, options)
        reached_cap = _carry_out(run, options)
        results = Results(RecallRun.objects.get(pk=run.pk))
        if options["json"]:
            self.stdout.write(json.dumps(results_as_dict(results), indent=2, ensure_ascii=False))
        else:
            self.stdout.write("\n".join(table_lines(results)))
        mark = options["min_pass"]
        spending.report_if_incomplete(
            results.run,
            results.failed_calls,
            has_pass_mark=mark is not None,
            reached_cap=reached_cap,
        )
        if mark is not None:
            # Full history is the control, and is held to the mark only when it is alone.
            judged = results.columns[1:] or results.columns
            enforce_pass_mark(judged, run, mark)


def _carry_out(run: RecallRun, options: dict[str, Any]) -> bool:
    """Does the run in this process, and returns whether its spending cap stopped it."""
    with transaction.atomic():  # So that no worker takes it first.
        if options["resume"]:
            runs.resume_run(run, run.cap_usd)
        else:
            runs.start_run(run, from_suite=not options["scenarios"])
        lease = jobs.claim(RecallRun, run.pk, for_command=True)
    if lease is None:
        raise CommandError(f"{run} is under way elsewhere.")
    return spending.carry_out_under_cap(lease, runs.carry_on, runs.progress_of(run).total)


def _strategies(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    if not names or set(names) - STRATEGIES.keys():
        raise ArgumentTypeError(f"choose among {', '.join(STRATEGIES)}")
    return names


def _repeats(text: str) -> int:
    repeats = base.whole_number(text)
    if not 1 <= repeats <= runs.MOST_REPEATS:
        raise ArgumentTypeError(f"give 1 to {runs.MOST_REPEATS}")
    return repeats
