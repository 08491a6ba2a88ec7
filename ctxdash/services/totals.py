"""The totals that lists need, kept on the conversation so that no page adds up its calls."""

from collections.abc import Iterable
from decimal import Decimal

from ctxdash.store.models import Call, Conversation

_SPARKLINE_POINTS = 32
_COLUMNS = (
    "timestamp", "turn", "model", "input_tokens", "usage_source", "cost_usd", "resent_cost_usd",
)  # fmt: skip


def refresh_totals(conversation: Conversation) -> None:
    calls = list(conversation.calls.values_list(*_COLUMNS, named=True))
    billed = [call for call in calls if call.input_tokens]
    inputs = [call.input_tokens for call in billed]
    conversation.started_at, conversation.last_call_at = calls[0].timestamp, calls[-1].timestamp
    conversation.turns = max(call.turn for call in calls)
    conversation.call_count = len(calls)
    conversation.model_names = "\n".join(dict.fromkeys(call.model for call in calls if call.model))
    conversation.unpriced_calls = sum(call.cost_usd is None for call in calls)
    conversation.estimated_calls = sum(c.usage_source == Call.UsageSource.ESTIMATED for c in billed)
    conversation.peak_input_tokens = max(inputs, default=0)
    conversation.growth = inputs[-1] / inputs[0] - 1 if inputs else 0
    # A refused call costs nothing, which must not make an unpriced conversation look free.
    charged = [call for call in calls if call.input_tokens or call.cost_usd != 0] or calls
    conversation.cost_usd = known_sum(call.cost_usd for call in charged)
    conversation.resent_cost_usd = known_sum(call.resent_cost_usd for call in charged)
    conversation.sparkline = _thin(inputs)
    conversation.save()


def known_sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None


def _thin(values: list[int]) -> list[int]:
    if len(values) <= _SPARKLINE_POINTS:
        return values
    last = _SPARKLINE_POINTS - 1
    return [values[(len(values) - 1) * point // last] for point in range(_SPARKLINE_POINTS)]
