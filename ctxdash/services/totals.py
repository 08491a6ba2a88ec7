"""The totals that lists need, kept on the conversation so that no page adds up its calls."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper

from ctxdash.breakdown import Breakdown
from ctxdash.store.models import BILLED, Call, Conversation

_SPARKLINE_POINTS = 32
_COLUMNS = (
    "timestamp", "turn", "model", "input_tokens", "usage_source", "cost_usd", "resent_cost_usd",
    "estimates", "is_billed",
)  # fmt: skip


def refresh_totals(conversation: Conversation) -> None:
    rows = conversation.calls.annotate(is_billed=ExpressionWrapper(BILLED, BooleanField()))
    calls = list(rows.values_list(*_COLUMNS, named=True))
    billed = [call for call in calls if call.is_billed]
    inputs = [call.input_tokens for call in billed]
    conversation.started_at, conversation.last_call_at = calls[0].timestamp, calls[-1].timestamp
    conversation.turns = max(call.turn for call in calls)
    conversation.call_count = len(calls)
    conversation.model_names = "\n".join(dict.fromkeys(call.model for call in calls if call.model))
    conversation.unpriced_calls = sum(call.cost_usd is None for call in calls)
    conversation.estimated_calls = sum(c.usage_source == Call.UsageSource.ESTIMATED for c in billed)
    conversation.peak_input_tokens = max(inputs, default=0)
    line = main_line(billed)
    conversation.growth = line[-1].input_tokens / line[0].input_tokens - 1 if line else 0
    conversation.cost_usd = known_sum(call.cost_usd for call in billed or calls)
    conversation.resent_cost_usd = known_sum(call.resent_cost_usd for call in billed or calls)
    conversation.sparkline = _thin(inputs)
    conversation.save()


def main_line(calls: Sequence[Any]) -> list[Any]:
    """Without an opening greeting or closing side calls, such as for a title, that skew growth."""
    calls = [call for call in calls if call.input_tokens]
    sizes = [Breakdown(*call.estimates) for call in calls]
    start = next((at for at, size in enumerate(sizes) if size.has_messages), 0)
    stop = max((at + 1 for at, size in enumerate(sizes) if size.resent), default=len(calls))
    return calls[start:stop]


def known_sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None


def _thin(values: list[int]) -> list[int]:
    if len(values) <= _SPARKLINE_POINTS:
        return values
    last = _SPARKLINE_POINTS - 1
    return [values[(len(values) - 1) * point // last] for point in range(_SPARKLINE_POINTS)]
