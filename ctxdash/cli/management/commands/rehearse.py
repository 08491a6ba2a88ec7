"""`ctxdash rehearse`: asks a model logged calls again, with full and with trimmed history."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management import CommandError
from django.db import transaction

from ctxdash.cli import base, import_hints, spending
from ctxdash.cli.rehearsal_report import results_as_dict, table_lines
from ctxdash.lib.numbers import percent_down
from ctxdash.rehearsal.agreement import FEWEST_CONVERSATIONS
from ctxdash.services import jobs
from ctxdash.services.rehearsal import runs, wording
from ctxdash.services.rehearsal.results import Results
from ctxdash.services.spending import DEFAULT_CAP
from ctxdash.store.models import Project, Rehearsal


class Command(base.Command):
    help = "Ask a model logged calls again, full and trimmed; with no policy flags, the active one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--model", type=base.model_name, default="", help="the model to ask")
        add(
            "--judge-model", type=base.model_name, default="", help="also ask for its blind verdict"
        )
        add(
            "--calls",
            type=_calls,
            default=runs.DEFAULT_CALLS,
            metavar="N",
            help="default: %(default)s",
        )
        add(
            "--max-answer-tokens",
            type=_answer_tokens,
            default=runs.DEFAULT_ANSWER_TOKENS,
            metavar="N",
            help="with any thinking (default: %(default)s)",
        )
        add("--max-cost", type=spending.dollars, metavar="USD", help=f"default: {DEFAULT_CAP}")
        add("--min-agreement", type=base.share, metavar="X", help="exit with 1 below this share")
        add("--resume", type=base.whole_number, metavar="ID", help="go on with a stopped rehearsal")
        add("--json", action="store_true")
        base.add_policy_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if not options["model"] and options["resume"] is None:
            raise CommandError("Name the model to ask, with --model.", returncode=2)
        project = base.existing_project(options["project"])
        if project is None:
            raise CommandError("There is nothing to rehearse.", returncode=2)
        if options["resume"] is None:
            lease = _start(project, options)
        else:
            lease = _resume(project, options)
        steps = lease.job.calls.filter(comparison__isnull=True).count()
        reached_cap = spending.carry_out_under_cap(lease, runs.carry_on, steps)

        results = Results(Rehearsal.objects.get(pk=lease.job.pk))
        if options["json"]:
            self.stdout.write(json.dumps(results_as_dict(results), indent=2, ensure_ascii=False))
        else:
            self.stdout.write("\n".join(table_lines(results)))
            for caveat in wording.caveats(results):
                base.notice(caveat)
        mark = options["min_agreement"]
        spending.report_if_incomplete(
            results.rehearsal,
            results.failed_requests,
            has_pass_mark=mark is not None,
            reached_cap=reached_cap,
        )
        if mark is not None:
            _enforce_mark(results, mark)


def _start(project: Project, options: dict[str, Any]) -> jobs.Lease[Rehearsal]:
    """Draws the sample, tells the user what it should cost, and saves the rehearsal."""
    policy = base.policy_from(options) or project.active.policy
    spending.require_upstreams(project, options["model"], options["judge_model"])
    try:
        planned = runs.plan_rehearsal(
            project,
            policy,
            options["calls"],
            author="command line",
            model=options["model"],
            judge_model=options["judge_model"],
            max_answer_tokens=options["max_answer_tokens"],
        )
    except runs.NothingToRehearse as error:
        raise CommandError(
            import_hints.with_flag(f"{policy.brief}: {error}"), returncode=2
        ) from None
    estimate = planned.estimate
    cap = planned.rehearsal.cap_usd = spending.spending_cap(estimate, options["max_cost"])
    extent = wording.extent(len(planned.sample.calls), planned.sample.conversations)
    base.notice(f"Asking {extent} again, three times each.")
    base.notice(spending.describe_estimate(estimate, cap))
    if planned.sample.conversations < FEWEST_CONVERSATIONS:
        base.notice(f"To pass, it needs calls from at least {FEWEST_CONVERSATIONS} conversations.")
    with transaction.atomic():  # So that no worker takes it first.
        return _claim(runs.start_rehearsal(planned))


def _resume(project: Project, options: dict[str, Any]) -> jobs.Lease[Rehearsal]:
    if base.policy_from(options) or options["model"] or options["judge_model"]:
        base.notice("A resumed rehearsal keeps its own calls, policy and models.")
    rehearsal = project.rehearsals.filter(pk=options["resume"]).first()
    if rehearsal is None:
        raise CommandError(f"{project} has no rehearsal {options['resume']}.", returncode=2)
    cap = rehearsal.cap_usd if options["max_cost"] is None else options["max_cost"]
    with transaction.atomic():
        runs.resume_rehearsal(rehearsal, cap)
        return _claim(rehearsal)


def _claim(rehearsal: Rehearsal) -> jobs.Lease[Rehearsal]:
    lease = jobs.claim(Rehearsal, rehearsal.pk, for_command=True)
    if lease is None:
        raise CommandError(f"{rehearsal} is under way elsewhere.")
    return lease


def _enforce_mark(results: Results, mark: float) -> None:
    if results.agreement is None:
        raise CommandError("No answers could be compared, so the mark isn't met.")
    if (agreement := results.agreement.trimmed.value) < mark:
        raise CommandError(
            f"The trimmed answers' agreement, {percent_down(agreement)}, is below the mark of "
            f"{percent_down(mark)}."
        )


def _calls(text: str) -> int:
    calls = base.whole_number(text)
    if not 1 <= calls <= runs.MOST_CALLS:
        raise ArgumentTypeError(f"give 1 to {runs.MOST_CALLS:,}")
    return calls


def _answer_tokens(text: str) -> int:
    if not (tokens := base.whole_number(text)):
        raise ArgumentTypeError("give 1 or more")
    return tokens
