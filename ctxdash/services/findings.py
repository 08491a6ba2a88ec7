"""The findings of a project's latest conversations, scaled to a month of its traffic."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from ctxdash.findings import Finding, Traffic, find_all
from ctxdash.lib.i18n import _, ngettext
from ctxdash.services.replay.loading import ConversationLoader, latest_within
from ctxdash.store.selection import Selection

_NEAR_THE_LIMIT = 0.8
_OVERFLOWS_READ = 200
_DAYS_A_MONTH = 30


@dataclass
class MonthlyFindings:
    findings: list[Finding]
    traffic: Traffic
    scale: float  # From the examined traffic's money to the whole's; to a month if it is dated.
    days: int  # That the dated calls span.

    def worth(self, finding: Finding) -> Decimal | None:
        return Decimal(finding.dollars * self.scale) if finding.dollars else None


def findings_of(selection: Selection) -> MonthlyFindings:
    loader = ConversationLoader()
    latest = latest_within(selection.conversations)
    traffic = Traffic(
        [loader.load(conversation, selection.covers) for conversation in latest],
        selection.project.long_system_prompt,
        loader.summary_model,
    )
    findings = find_all(traffic)
    if at_the_limit := _at_the_limit(selection, traffic):
        findings.append(at_the_limit)

    bill, days = selection.pace()
    share_with_messages = selection.sums.traced_units / (selection.sums.spend_units or 1)
    scale = float(bill or 0) * share_with_messages / (traffic.bill or 1)
    if days:
        scale *= _DAYS_A_MONTH / days
    return MonthlyFindings(findings, traffic, scale, days)


def _at_the_limit(selection: Selection, traffic: Traffic) -> Finding | None:
    """Finds conversations near or past their model's limit. Refused calls are in no replay."""
    near: Counter[tuple[int, str]] = Counter()
    for conversation, call in traffic.calls():
        limit = call.stored.limit.tokens
        tokens = call.stored.as_billed.usage.input_tokens
        if limit and tokens >= _NEAR_THE_LIMIT * limit:
            key = (conversation.key, conversation.name)
            near[key] = max(near[key], tokens)
    overflowed = selection.calls.filter(overflow_numbers__isnull=False).order_by("-timestamp")
    refused = list(overflowed.select_related("conversation")[:_OVERFLOWS_READ])
    if not near and not refused:
        return None

    evidence = []
    advice = _("Use layered or budget, which cut at a share of the limit.")
    if near:
        conversations = ngettext("{0} conversation", "{0} conversations", len(near))
        evidence.append(_("{0} came within a fifth of the model's limit.", conversations))
    if refused:
        calls = ngettext("{0} call", "{0} calls", len(refused))
        if len(refused) == _OVERFLOWS_READ:
            calls += "+"
        evidence.append(_("{0} overflowed it.", calls))
        if latest := refused[0].overflow:
            advice = latest.advice
    refusals = Counter((call.conversation_id, call.conversation.name) for call in refused)
    return Finding(
        "limit",
        _("Conversations at the context limit"),
        evidence=" ".join(evidence),
        advice=advice,
        by_conversation=near + refusals,
    )
