"""`ctxdash replay`: prices one policy over the logged calls."""

import json
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base, import_hints
from ctxdash.lib.i18n import ngettext
from ctxdash.lib.numbers import money
from ctxdash.replay import Report
from ctxdash.replay.losses import LineLoss, Loss, by_call, grouped
from ctxdash.services.ingest.lines_and_pieces import fill_in_from_text
from ctxdash.services.replay.embedding import Embedder
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.services.replay.lost_text import line_of
from ctxdash.store.models import Project
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy
from ctxdash.tune.agent_advice import list_price_remark

_LOSSES_LISTED = 10_000
_LOSSES_SHOWN = 5
_LINE_CHARACTERS = 80


class Command(base.Command):
    help = "Price a policy over the logged calls; with no flags, the active policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_policy_arguments(parser)
        parser.add_argument(
            "--summary-model",
            metavar="MODEL",
            help="charge for summaries at this model's price (default: the project's)",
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
        total = report.total
        if total.without_text + total.without_pieces == total.calls > 0:
            raise CommandError(import_hints.with_flag(report.obstacle))
        if options["json"]:
            lost = {
                "lost_facts": [_lost_fact(loss) for loss in report.losses],
                "lost_lines": [_lost_line(loss) for loss in report.line_losses],
            }
            self.stdout.write(json.dumps(report.figures().as_dict() | lost, indent=2))
        elif report.total.calls:
            self.stdout.write(_table(report, selection.project))
            if selection.agents:
                base.notice(list_price_remark())
            for note in (*report.notes, *report.recall_notes):
                if note != report.range_remark:
                    base.notice(import_hints.with_flag(note))


def _replay_all(selection: Selection, policy: Policy, summary_model: str | None) -> Report:
    """Replays every conversation, holding only one in memory at a time."""
    needs_text = policy.spec.needs_text
    if summary_model is None:
        summary_model = selection.project.summary_model
    loader = ConversationLoader(with_text=needs_text, summary_model=summary_model)
    embedder = Embedder() if needs_text else None
    report = Report(policy, loader.summary_model, losses=_LOSSES_LISTED)
    conversations = list(selection.conversations.order_by("pk").only("name", "project", "tags"))
    fill_in_from_text([conversation.pk for conversation in conversations])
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


def _lost_line(loss: LineLoss) -> dict[str, Any]:
    return {
        "conversation_id": loss.conversation,
        "call_id": loss.call,
        "turn": loss.turn,
        "messages_back": loss.messages_back,
        "hash": loss.line,
    }


def _table(report: Report, project: Project) -> str:
    total = report.total
    rows = [
        ("", "as logged", "replayed"),
        ("input tokens", f"{total.tokens_before:,}", f"{total.tokens_after:,}"),
        ("  from cache", f"{total.reads_before:,}", f"{total.reads_after:,}"),
        ("whole bill", money(report.cost_before), money(report.cost_after)),
    ]
    if total.rereads:
        rows.append(("  plus re-reads", "", money(report.reread_cost)))
    kept = [("reused facts", f"{total.facts_needed:,}", f"{report.facts_kept:,}")]
    if total.measured:
        kept.append(("copied lines", f"{total.copied_needed:,}", f"{report.copied_kept:,}"))
    else:
        kept.append(("copied lines", "not measured", "not measured"))
    rows += reversed(kept) if report.lines_are_weaker else kept
    replayed_calls = ngettext("{0} call", "{0} calls", total.calls)
    lines = [f"{report.policy} over {replayed_calls}", ""]
    lines += [f"{name:<16}{logged:>14}{replayed:>16}" for name, logged, replayed in rows]
    remarks = (report.verdict, report.range_remark, report.reread_remark, report.recall_verdict)
    lines += ["", *filter(None, remarks)]
    losses = [_lost_facts(report), _lost_lines(report, project)]
    for listed in reversed(losses) if report.lines_are_weaker else losses:
        lines += listed
    return "\n".join(lines)


def _lost_lines(report: Report, project: Project) -> list[str]:
    lines = []
    shown = by_call(report.line_losses)[:_LOSSES_SHOWN]
    for loss, count in shown:
        lost = ngettext("{0} copied line", "{0} copied lines", count)
        text = line_of(project, loss)
        example = f": {text[:_LINE_CHARACTERS]!r}" if text else ""
        lines.append(f"  {loss.conversation!r}, call {loss.call_number}: lost {lost}{example}")
    if unlisted := report.total.rereads - len(shown):
        lines.append(f"  and lines in {unlisted:,} more; --json lists them")
    return lines


def _lost_facts(report: Report) -> list[str]:
    lines = []
    shown = grouped(report.losses)[:_LOSSES_SHOWN]
    for loss, calls in shown:
        fact = f"a fact ({loss.kind}, {loss.fact[:6]}) from turn {loss.stated_in_turn}"
        again = f" and {calls - 1:,} more" if calls > 1 else ""
        lines.append(f"  {loss.conversation!r}, call {loss.call_number}{again}: lost {fact}")
    if unlisted := report.total.facts_lost - sum(calls for _, calls in shown):
        lines.append(f"  and {unlisted:,} more; --json lists them")
    return lines
