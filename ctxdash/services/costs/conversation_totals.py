"""The totals that lists need, kept on the conversation so that no page adds up its calls."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper

from ctxdash.providers.usage import Status
from ctxdash.savings.measures import Measures
from ctxdash.store import bulk, named_json
from ctxdash.store.models import BILLED, Call, Conversation, PolicyVersion
from ctxdash.store.models.traffic import full_input

_SPARKLINE_POINTS = 32
_COLUMNS = (
    "timestamp", "turn", "model", "purpose", "status", "input_tokens", "output_tokens",
    "cache_read_tokens", "usage_source", "cost_usd", "resent_cost_usd", "estimates", "latency_ms",
    "ttft_ms", "side", "policy_version", "tokens_before", "tokens_after", "is_reask", "scale",
    "full_price", "is_billed", "conversation_id",
)  # fmt: skip
_DERIVED = [
    field.name for field in Conversation._meta.fields if field.name not in ("id", "project", "name")
]


def refresh_totals(conversations: Sequence[Conversation]) -> None:
    """Saves them. One with no calls left is removed."""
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
    billed = [call for call in calls if call.is_billed]
    chats = [call for call in billed if call.purpose != Call.Purpose.SUMMARY]
    inputs = [call.input_tokens for call in chats]
    conversation.started_at, conversation.last_call_at = calls[0].timestamp, calls[-1].timestamp
    conversation.turns = max(call.turn for call in calls)
    conversation.call_count = len(calls)
    models = "".join(dict.fromkeys(f"{call.model}\n" for call in calls if call.model))
    conversation.model_names = models and f"\n{models}"
    conversation.unpriced_calls = sum(call.cost_usd is None for call in calls)
    conversation.estimated_calls = sum(c.usage_source == Call.UsageSource.ESTIMATED for c in billed)
    conversation.peak_input_tokens = max(inputs, default=0)
    line = main_line(chats)
    conversation.growth = line[-1].input_tokens / line[0].input_tokens - 1 if line else 0
    conversation.cost_usd = known_sum(call.cost_usd for call in billed or calls)
    conversation.resent_cost_usd = known_sum(call.resent_cost_usd for call in billed or calls)
    conversation.cost_rank = _rank(conversation.cost_usd, conversation.peak_input_tokens)
    conversation.resent_rank = _rank(conversation.resent_cost_usd, conversation.peak_input_tokens)
    conversation.sparkline = _thin(inputs)
    conversation.measured = _measures(_under_first_policy(conversation, calls))


def _measures(calls: list[Any]) -> Measures:
    billed = [call for call in calls if call.is_billed]
    chats = [call for call in billed if call.purpose != Call.Purpose.SUMMARY]

    def total(calls: Iterable[Any], column: str) -> Any:
        return sum(getattr(call, column) or 0 for call in calls)

    reported = [call for call in chats if call.usage_source != Call.UsageSource.ESTIMATED]
    summaries = [call for call in billed if call.purpose == Call.Purpose.SUMMARY]
    streams = [call for call in chats if call.ttft_ms is not None]
    timed = [call for call in chats if call.latency_ms is not None and call.status == Status.OK]
    turns = {call.turn for call in chats}
    return Measures(
        turns=len(turns),
        chats=len(chats),
        input=total(chats, "input_tokens"),
        output=total(chats, "output_tokens"),
        reported_input=total(reported, "input_tokens"),
        cache_reads=total(reported, "cache_read_tokens"),
        first_token_ms=total(streams, "ttft_ms"),
        timed_streams=len(streams),
        total_ms=total(timed, "latency_ms"),
        timed_chats=len(timed),
        calls=len(billed),
        cost=float(total(billed, "cost_usd")),
        unpriced_calls=sum(call.cost_usd is None for call in billed),
        estimated_calls=len(chats) - len(reported),
        summary_calls=len(summaries),
        summary_cost=float(total(summaries, "cost_usd")),
        unpriced_summaries=sum(call.cost_usd is None for call in summaries),
        reasks=len({call.turn for call in chats if call.is_reask}),
        later_turns=len(turns - {1}),
        tokens_before=total(chats, "tokens_before"),
        tokens_after=total(chats, "tokens_after"),
        full_input=sum(map(full_input, chats)),
        full_price=total(chats, "full_price") * all(call.full_price is not None for call in chats),
    )


def _under_first_policy(conversation: Conversation, calls: list[Any]) -> list[Any]:
    """A change of policy ends the measuring on both sides alike, so neither loses its long ones."""
    if not (live := [call for call in calls if call.side]):
        return calls
    numbers = {call.policy_version for call in live}
    versions = PolicyVersion.objects.filter(project=conversation.project_id, number__in=numbers)
    series = dict(versions.values_list("number", "series"))
    conversation.side, conversation.first_side = live[-1].side, live[0].side
    conversation.series = series.get(live[0].policy_version)
    later = (c for c in live if series.get(c.policy_version) != conversation.series)
    change = next(later, None)
    return calls[: calls.index(change)] if change else calls


def main_line(calls: Sequence[Any]) -> list[Any]:
    """Without an opening greeting or closing side calls, such as for a title, that skew growth."""
    calls = [call for call in calls if call.input_tokens]
    sizes = [named_json.BREAKDOWN.load(call.estimates) for call in calls]
    start = next((at for at, size in enumerate(sizes) if size.has_messages), 0)
    stop = max((at + 1 for at, size in enumerate(sizes) if size.resent), default=len(calls))
    return calls[start:stop]


def known_sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None


def _rank(dollars: Decimal | None, peak: int) -> float:
    return -1 / (1 + peak) if dollars is None else float(dollars)


def _thin(values: list[int]) -> list[int]:
    if len(values) <= _SPARKLINE_POINTS:
        return values
    last = _SPARKLINE_POINTS - 1
    return [values[(len(values) - 1) * point // last] for point in range(_SPARKLINE_POINTS)]
