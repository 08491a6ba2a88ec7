"""The findings of a project's latest conversations, scaled to a month of its traffic."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from ctxdash.findings import Finding, Sample, find_leaks
from ctxdash.lib.i18n import _, ngettext
from ctxdash.services.replay.loading import ConversationLoader, latest_within
from ctxdash.store.selection import Selection

_NEAR_THE_LIMIT = 0.8
_OVERFLOWS_READ = 200


@dataclass
class Leaks:
    findings: list[Finding]
    sample: Sample
    scale: float  # From the sample's money to the whole's, a month if it is dated.
    days: int  # That the dated calls span.

    def worth(self, finding: Finding) -> Decimal | None:
        return Decimal(finding.dollars * self.scale) if finding.dollars else None


def leaks_of(selection: Selection) -> Leaks:
    loader = ConversationLoader()
    traces = [loader.trace(c, selection.covers) for c in latest_within(selection.conversations)]
    sample, findings = find_leaks(
        traces, selection.project.long_system_prompt, loader.summary_model
    )
    bill, days = selection.pace()
    examinable = selection.sums.traced_units / (selection.sums.spend_units or 1)
    scale = float(bill or 0) * examinable * (30 / days if days else 1) / (sample.bill or 1)
    return Leaks(
        [*findings, *filter(None, [_at_the_limit(selection, sample)])], sample, scale, days
    )


def _at_the_limit(selection: Selection, sample: Sample) -> Finding | None:
    finding, near = (
        Finding("limit", _("Conversations at the context limit")),
        Counter[tuple[int, str]](),
    )
    for trace, step in sample.steps():
        limit, tokens = step.call.room[0], (step.call.as_billed or step.call).usage.input_tokens
        if limit and tokens >= _NEAR_THE_LIMIT * limit:
            near[trace.key, trace.name] = max(near[trace.key, trace.name], tokens)
    overflowed = selection.calls.filter(overflow_numbers__isnull=False).select_related(
        "conversation"
    )
    refused = list(overflowed.order_by("-timestamp")[:_OVERFLOWS_READ])
    finding.by_conversation = near + Counter(
        (c.conversation_id, c.conversation.name) for c in refused
    )
    said = [
        _(
            "{0} came within a fifth of the model's limit.",
            ngettext("{0} conversation", "{0} conversations", len(near)),
        )
    ] * bool(near)
    said += [
        _(
            "{0} overflowed it.",
            ngettext("{0} call", "{0} calls", len(refused))
            + "+" * (len(refused) == _OVERFLOWS_READ),
        )
    ] * bool(refused)
    finding.evidence = " ".join(said)
    latest = refused[0].overflow if refused else None
    finding.advice = (
        latest.advice if latest else _("Use layered or budget, which cut at a share of the limit.")
    )
    return finding if said else None
