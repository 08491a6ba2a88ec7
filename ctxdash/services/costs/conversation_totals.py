"""The totals that lists need, kept on the conversation so that no page adds up its calls."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper

from ctxdash.services.costs.measures import measure
from ctxdash.store import bulk, named_json
from ctxdash.store.models import BILLED, Call, Conversation, PolicyVersion
from ctxdash.store.models.calls import BESIDE_THE_CHAT

_SPARKLINE_POINTS = 32
_COLUMNS = (
    "timestamp", "turn", "model", "purpose", "status", "input_tokens", "output_tokens",
    "cache_read_tokens", "usage_source", "cost_usd", "resent_cost_usd", "estimates", "latency_ms",
    "ttft_ms", "side", "policy_version", "tokens_before", "tokens_after", "is_reask", "scale",
    "full_price", "was_marked", "cache_is_unknown", "is_billed", "conversation_id",
)  # fmt: skip
_DERIVED = [
    field.name for field in Conversation._meta.fields if field.name not in ("id", "project", "name")
]


def refresh_totals(conversations: Sequence[Conversation]) -> None:
    """Works out each conversation's totals afresh, and saves them. One with no calls is deleted."""
    rows = Call.objects.filter(conversation__in=conversations)
    rows = rows.annotate(is_billed=ExpressionWrapper(BILLED, BooleanField()))
    calls: dict[int, list[Any]] = {conversation.pk: [] for conversation in conversations}
    for row in rows.values_list(*_COLUMNS, named=True):
        calls[row.conversation_id].append(row)
    for conversation in conversations:
        if calls[conversation.pk]:
            _add_up(conversation, calls[conversation.pk])
        else:
            conversation.delete()
    bulk.update([each for each in conversations if each.pk], _DERIVED)


def _add_up(conversation: Conversation, calls: list[Any]) -> None:
    """Sets the conversation's totals. `calls` are named rows of _COLUMNS, oldest first."""
    billed = [call for call in calls if call.is_billed]
    conversation.started_at = calls[0].timestamp
    conversation.last_call_at = calls[-1].timestamp
    conversation.turns = max(call.turn for call in calls)
    conversation.call_count = len(calls)
    conversation.model_names = _model_names(calls)
    conversation.unpriced_calls = sum(call.cost_usd is None for call in calls)
    conversation.estimated_calls = sum(
        call.usage_source == Call.UsageSource.ESTIMATED for call in billed
    )
    _set_sizes(conversation, [call for call in billed if call.purpose not in BESIDE_THE_CHAT])
    _set_costs(conversation, billed or calls)
    _set_sides_and_measures(conversation, calls)


def _model_names(calls: list[Any]) -> str:
    lines = "".join(dict.fromkeys(f"{call.model}\n" for call in calls if call.model))
    return f"\n{lines}" if lines else ""


def _set_sizes(conversation: Conversation, chats: list[Any]) -> None:
    inputs = [call.input_tokens for call in chats]
    conversation.peak_input_tokens = max(inputs, default=0)
    conversation.sparkline = _thin(inputs)
    line = main_line(chats)
    conversation.growth = line[-1].input_tokens / line[0].input_tokens - 1 if line else 0


def _set_costs(conversation: Conversation, calls: list[Any]) -> None:
    conversation.cost_usd = known_sum(call.cost_usd for call in calls)
    conversation.resent_cost_usd = known_sum(call.resent_cost_usd for call in calls)
    conversation.cost_rank = _rank(conversation.cost_usd, conversation.peak_input_tokens)
    conversation.resent_rank = _rank(conversation.resent_cost_usd, conversation.peak_input_tokens)


def _set_sides_and_measures(conversation: Conversation, calls: list[Any]) -> None:
    """Notes the conversation's sides, and measures its calls under the policy that it began with.

    A change of policy ends the measuring on both sides alike, so neither loses its long ones.
    """
    if live := [call for call in calls if call.side]:
        numbers = {call.policy_version for call in live}
        versions = PolicyVersion.objects.filter(project=conversation.project_id, number__in=numbers)
        series_of = dict(versions.values_list("number", "series"))
        conversation.first_side = live[0].side
        conversation.side = live[-1].side
        conversation.series = series_of.get(live[0].policy_version)
        for call in live:
            if series_of.get(call.policy_version) != conversation.series:
                calls = calls[: calls.index(call)]
                break
    conversation.measured = measure(calls)


def main_line(calls: Sequence[Any]) -> list[Any]:
    """Leaves out an opening greeting and closing side calls, such as for a title, that skew growth."""
    calls = [call for call in calls if call.input_tokens]
    sizes = [named_json.BREAKDOWN.load(call.estimates) for call in calls]
    start = next((at for at, size in enumerate(sizes) if size.has_messages), 0)
    stop = max((at + 1 for at, size in enumerate(sizes) if size.resent), default=len(calls))
    return calls[start:stop]


def known_sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    """Adds up the amounts that are known. With none, the sum is unknown too."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None


def _rank(dollars: Decimal | None, peak: int) -> float:
    """Gives a key to sort by: the cost, or for unpriced ones a negative that rises with size."""
    return -1 / (1 + peak) if dollars is None else float(dollars)


def _thin(values: list[int]) -> list[int]:
    """Picks evenly spaced values, as many as a sparkline shows."""
    if len(values) <= _SPARKLINE_POINTS:
        return values
    last = _SPARKLINE_POINTS - 1
    return [values[(len(values) - 1) * point // last] for point in range(_SPARKLINE_POINTS)]
