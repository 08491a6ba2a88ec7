"""`ctxdash replay`: prices one policy over the logged calls."""

import json
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base
from ctxdash.lib.i18n import ngettext
from ctxdash.lib.numbers import money
from ctxdash.replay import Report
from ctxdash.replay.losses import Loss, grouped
from ctxdash.services.replay.embedding import Embedder
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import Project
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy

_LOSSES_LISTED = 10_000
_LOSSES_SHOWN = 5


class Command(base.Command):
    help = "Price a policy over the logged calls; with no flags, the active policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_policy_arguments(parser)
        parser.add_argument(
            "--summary-model",
            metavar="MODEL",
            help="charge for summaries at this model's price (default: CTXDASH_SUMMARY_MODEL)",
        )
        parser.add_argument("--model", default="", help="only the calls to this model")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        policy = base.policy_from(options)
        project = base.existing_project(options["project"])
        base.check_model(project, options["model"])
        selection = Selection(project or Project(pk=0), options["model"])
        policy = policy or (project.active.policy if project else Policy())
        report = _replay_all(selection, policy, options["summary_model"])
        if report.total.without_text == report.total.calls > 0:
            raise CommandError(report.obstacle)
        if options["json"]:
            lost = [_lost_fact(loss) for loss in report.losses]
            self.stdout.write(
                json.dumps(report.figures().as_dict() | {"lost_facts": lost}, indent=2)
            )
        elif report.total.calls:
            self.stdout.write(_table(report))
            for note in (*report.notes, *report.recall_notes):
                if note != report.range_remark:
                    base.notice(note)


def _replay_all(selection: Selection, policy: Policy, summary_model: str | None) -> Report:
    """Replays every conversation, holding only one in memory at a time."""
    needs_text = policy.spec.needs_text
    loader = ConversationLoader(with_text=needs_text, summary_model=summary_model)
    embedder = Embedder() if needs_text else None
    report = Report(policy, loader.summary_model, losses=_LOSSES_LISTED)
    conversations = list(selection.conversations.order_by("pk").only("name", "project"))
    with base.progress(iterable=conversations) as each:
        for conversation in each:
            if embedder:
                embedder.embed(conversation)
            report.add(loader.load(conversation, selection.covers))
    if embedder and embedder.fault:
        base.notice(embedder.fault)
    return report


def _lost_fact(loss: Loss) -> dict[str, Any]:
    return {
        "conversation_id": loss.conversation,
        "call_id": loss.call,
        "turn": loss.turn,
        "kind": loss.kind,
        "stated_in_turn": loss.stated_in_turn,
        "hash": loss.fact,
    }


def _table(report: Report) -> str:
    total = report.total
    rows = [
        ("", "as logged", "replayed"),
        ("input tokens", f"{total.tokens_before:,}", f"{total.tokens_after:,}"),
        ("  from cache", f"{total.reads_before:,}", f"{total.reads_after:,}"),
        ("whole bill", money(report.cost_before), money(report.cost_after)),
        ("reused facts", f"{total.facts_needed:,}", f"{report.facts_kept:,}"),
    ]
    replayed_calls = ngettext("{0} call", "{0} calls", total.calls)
    lines = [f"{report.policy} over {replayed_calls}", ""]
    lines += [f"{name:<14}{logged:>16}{replayed:>16}" for name, logged, replayed in rows]
    lines += ["", *filter(None, (report.verdict, report.range_remark, report.recall_verdict))]
    shown = grouped(report.losses)[:_LOSSES_SHOWN]
    for loss, calls in shown:
        fact = f"a fact ({loss.kind}, {loss.fact[:6]}) from turn {loss.stated_in_turn}"
        again = f" and {calls - 1:,} more" if calls > 1 else ""
        lines.append(f"  {loss.conversation!r}, call {loss.call_number}{again}: lost {fact}")
    if unlisted := total.facts_lost - sum(calls for _, calls in shown):
        lines.append(f"  and {unlisted:,} more; --json lists them")
    return "\n".join(lines)
