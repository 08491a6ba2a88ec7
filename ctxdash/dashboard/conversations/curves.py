"""A conversation's calls as series for its charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

from ctxdash.lib.i18n import _, gettext_noop
from ctxdash.prompts.breakdown import PARTS
from ctxdash.replay import ReplayedCall
from ctxdash.replay.caching import USUAL_CACHE_MINIMUM
from ctxdash.store.models import Call

PART_LABELS = {
    "system": gettext_noop("System prompt"),
    "tools": gettext_noop("Tool schemas"),
    "summary": gettext_noop("Summary"),
    "history": gettext_noop("History"),
    "tool_results": gettext_noop("Tool results"),
    "retrieved": gettext_noop("Retrieved chunks"),
    "new": gettext_noop("New message"),
    "unattributed": gettext_noop("Unattributed"),
}
_RECENT = 10  # Turns, or an agent's calls, over which the rate of growth is taken.


@dataclass
class Headroom:
    limit: int
    used: float
    left: int | None  # None when the prompt isn't growing.
    unit: str


def billed_parts(call: Call) -> dict[str, int]:
    """Adds up to the call's input tokens exactly."""
    parts, estimated, placed = {}, 0, 0
    for name, tokens in zip(PARTS, call.breakdown, strict=False):
        estimated += tokens
        parts[name] = min(round(estimated * call.scale), call.input_tokens) - placed
        placed += parts[name]
    return parts | {"unattributed": call.input_tokens - placed}


def headroom(calls: Sequence[Call], limit: int | None) -> Headroom | None:
    if not limit:
        return None
    by_turn = {call.turn: call.input_tokens for call in calls}
    unit = "turn" if len(by_turn) > 1 else "call"
    sizes = by_turn if unit == "turn" else dict(enumerate(call.input_tokens for call in calls))
    recent = sorted(sizes.items())[-_RECENT - 1 :]
    (start, then), (stop, latest) = recent[0], recent[-1]
    room = max(0, limit - calls[-1].input_tokens)
    left = room * (stop - start) // (latest - then) if latest > then else None
    return Headroom(limit, calls[-1].input_tokens / limit, left if room else 0, unit)


def cache_misses(calls: Sequence[Call]) -> list[int]:
    """Which calls read nothing from a cache that served others, though they had history to read."""
    if not any(call.cache_read_tokens for call in calls):
        return []
    return [
        at
        for at, (earlier, call) in enumerate(pairwise(calls), 1)
        if call.resent_tokens
        and not call.cache_read_tokens
        and earlier.input_tokens >= USUAL_CACHE_MINIMUM
    ]


def chart_data(
    calls: Sequence[Call], results: Sequence[ReplayedCall], limit: int | None
) -> dict[str, Any]:
    parts = [billed_parts(call) for call in calls]
    return {
        "turns": [call.turn for call in calls],
        "parts": [
            {"key": key, "label": _(label), "tokens": tokens}
            for key, label in PART_LABELS.items()
            if any(tokens := [each[key] for each in parts])
        ],
        "limit": limit,
        "input": [call.input_tokens for call in calls],
        "cached": [call.cache_read_tokens for call in calls],
        "misses": [at + 1 for at in cache_misses(calls)],
        "cost": [_dollars(call.cost_usd) for call in calls],
        "resent_cost": [_dollars(call.resent_cost_usd) for call in calls],
        "is_rebuilt": any(result.call.stored.rebuilt_from for result in results),
        "input_before": [result.call.stored.usage.input_tokens for result in results],
        "cost_before": [_dollars(result.call.stored.cost) for result in results],
        "input_after": [result.input_tokens for result in results],
        "cost_after": [_dollars(result.cost, result.summary_cost) for result in results],
    }


def _dollars(*amounts: Decimal | None) -> float | None:
    return None if None in amounts else float(sum(filter(None, amounts)))
