"""One call, message by message: what is new, and what the policy would drop."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from django.db.models.functions import Left, Length

from ctxdash.dashboard.conversations.curves import PART_LABELS, billed_parts
from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind
from ctxdash.replay import PreparedConversation, ReplayedCall
from ctxdash.replay.losses import losses_in
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.replay.fact_values import with_values
from ctxdash.store.models import Call, Conversation
from ctxdash.trim.plan import Plan, Reason

_PREVIEW_CHARACTERS = 160
_OPEN_UP_TO = 12  # A longer group of messages starts folded.


@dataclass
class Row:
    message: Any
    part: str
    tokens: int
    is_new: bool
    dropped: str  # The reason, if the policy would drop it.
    bar: int = 0

    @property
    def is_cleared(self) -> bool:
        return self.dropped == Reason.CLEARED


@dataclass
class Group:
    rows: list[Row]

    @property
    def tokens(self) -> int:
        return sum(row.tokens for row in self.rows)

    @property
    def starts_open(self) -> bool:
        return len(self.rows) <= _OPEN_UP_TO


def inspect_call(
    conversation: Conversation,
    calls: Sequence[Call],
    prepared: PreparedConversation,
    result: ReplayedCall,
    book: PriceBook,
) -> dict[str, Any]:
    number = result.call.number
    call, notes = calls[number - 1], result.plan.notes
    previews = conversation.messages.defer("text", "facts", "embedding").annotate(
        preview=Left("text", _PREVIEW_CHARACTERS), characters=Length("text")
    )
    messages = {message.position: message for message in previews}
    sent_before = {
        p for run in {tuple(r) for c in calls[: number - 1] for r in c.ranges} for p in range(*run)
    }
    rows = _rows(call, result.plan, messages, sent_before)
    reply = messages.get(call.reply_position) if call.reply_position is not None else None
    return {
        "call": call,
        "number": number,
        "last_number": len(calls),
        "result": result,
        "priced_as": book.quote_call(call).priced_as,
        "parts": [
            (key, PART_LABELS[key], tokens) for key, tokens in billed_parts(call).items() if tokens
        ],
        "groups": [Group(list(g)) for _, g in groupby(rows, lambda row: (row.dropped, row.is_new))],
        "summary_tokens": round(notes.tokens * call.scale) if notes else 0,
        "losses": with_values(
            conversation.project, islice(losses_in(prepared, [result]), _OPEN_UP_TO)
        ),
        "reply": Row(reply, "reply", call.output_tokens, False, "") if reply else None,
        "raw_usage": json.dumps(call.raw_usage, indent=2, ensure_ascii=False)
        if call.raw_usage
        else "",
    }


def _rows(call: Call, plan: Plan, messages: dict[int, Any], sent_before: set[int]) -> list[Row]:
    last_reply = max(plan.request.outline.steps_between(0, plan.request.end), default=-1)
    rows = []
    for at, position in enumerate(ranges.positions_of(call.ranges)):
        message = messages[position]
        part = _part(message, is_fresh=at > last_reply)
        dropped = plan.fate(at) or ""
        tokens = round(message.tokens * call.scale)
        rows.append(Row(message, part, tokens, position not in sent_before, dropped))
    largest = max((row.tokens for row in rows), default=0) or 1
    for row in rows:
        row.bar = max(1, round(100 * row.tokens / largest))
    return rows


def _part(message: Any, *, is_fresh: bool) -> str:
    if message.is_summary:
        return "summary"
    by_kind = {Kind.SYSTEM: "system", Kind.TOOL: "tool_results"}
    return by_kind.get(message.kind, "new" if is_fresh else "history")
