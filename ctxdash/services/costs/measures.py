"""Sums a conversation's calls into the Measures that Savings compares."""

from typing import Any

from ctxdash.providers.usage import Status
from ctxdash.savings.measures import Measures
from ctxdash.store.models import Call
from ctxdash.store.models.calls import BESIDE_THE_CHAT, full_input


def measure(calls: list[Any]) -> Measures:
    """Sums the billed calls. Each is a named row of a call's columns, with `is_billed`."""
    billed = [call for call in calls if call.is_billed]
    chats = [call for call in billed if call.purpose not in BESIDE_THE_CHAT]
    summaries = [call for call in billed if call.purpose == Call.Purpose.SUMMARY]
    reported = [call for call in chats if call.usage_source != Call.UsageSource.ESTIMATED]
    with_cache_counts = [call for call in reported if not call.cache_is_unknown]
    streams = _having(chats, "ttft_ms")
    timed = [call for call in _having(chats, "latency_ms") if call.status == Status.OK]
    turns = {call.turn for call in chats}
    has_every_full_price = _count_lacking(chats, "full_price") == 0
    return Measures(
        turns=len(turns),
        chats=len(chats),
        input=_total(chats, "input_tokens"),
        output=_total(chats, "output_tokens"),
        reported_input=_total(with_cache_counts, "input_tokens"),
        cache_reads=_total(reported, "cache_read_tokens"),
        first_token_ms=_total(streams, "ttft_ms"),
        timed_streams=len(streams),
        total_ms=_total(timed, "latency_ms"),
        timed_chats=len(timed),
        calls=len(billed),
        cost=float(_total(billed, "cost_usd")),
        unpriced_calls=_count_lacking(billed, "cost_usd"),
        estimated_calls=len(chats) - len(reported),
        summary_calls=len(summaries),
        summary_cost=float(_total(summaries, "cost_usd")),
        unpriced_summaries=_count_lacking(summaries, "cost_usd"),
        reasks=len({call.turn for call in chats if call.is_reask}),
        later_turns=len(turns - {1}),
        tokens_before=_total(chats, "tokens_before"),
        tokens_after=_total(chats, "tokens_after"),
        full_input=sum(map(full_input, chats)),
        full_price=_total(chats, "full_price") if has_every_full_price else 0,
        marked_calls=_total(chats, "was_marked"),
    )


def _total(calls: list[Any], column: str) -> Any:
    return sum(getattr(call, column) or 0 for call in calls)


def _having(calls: list[Any], column: str) -> list[Any]:
    return [call for call in calls if getattr(call, column) is not None]


def _count_lacking(calls: list[Any], column: str) -> int:
    return len(calls) - len(_having(calls, column))
