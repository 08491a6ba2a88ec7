import json
from argparse import ArgumentParser
from typing import Any

from ctxdash.cli import base
from ctxdash.replay import Report
from ctxdash.services.replays import Replayer
from ctxdash.store.models import Conversation
from ctxdash.trim import Policy
from ctxdash.wording import count, money


class Command(base.Command):
    help = "Price a policy over the logged calls; with no flags, the active policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_policy_arguments(parser)
        parser.add_argument(
            "--summary-model",
            metavar="MODEL",
            help="charge for summaries at this model's price (default: CTXDASH_SUMMARY_MODEL)",
        )
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        policy = base.policy_from(options)
        project = base.existing_project(options["project"])
        policy = policy or (project.active.policy if project else Policy())
        conversations = Conversation.objects.filter(project__name=options["project"])
        with base.progress(iterable=conversations.iterator(), total=conversations.count()) as each:
            report = Replayer(policy, options["summary_model"]).report(each)
        if options["json"]:
            self.stdout.write(json.dumps(report.as_dict(), indent=2))
        elif report.calls:
            self.stdout.write(_table(report))
            for note in report.notes:
                base.notice(note)


def _table(report: Report) -> str:
    before, after = report.before, report.after
    rows = [
        ("", "as logged", "replayed"),
        ("input tokens", f"{before.input_tokens:,}", f"{after.input_tokens:,}"),
        ("  from cache", f"{before.cache_read_tokens:,}", f"{after.cache_read_tokens:,}"),
        ("whole bill", money(before.cost), money(report.cost_after)),
    ]
    lines = [f"{name:<14}{logged:>16}{replayed:>16}" for name, logged, replayed in rows]
    return "\n".join(
        [f"{report.policy} over {count(report.calls, 'call')}", "", *lines, "", report.verdict]
    )
