"""Estimates what a call that was trimmed live would have cost with its full history.

Every policy is set against that estimate.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ctxdash.providers.usage import Usage
from ctxdash.replay.stored import StoredCall
from ctxdash.trim.plan import Request


def cache_share_between_cuts(calls: Sequence[StoredCall], minimum: int) -> float:
    """Measures how much of the prompt before it the cache served, on calls that made no new cut."""
    read = offered = 0
    for earlier, call in pairwise(calls):
        if call.cut_tokens == earlier.cut_tokens and earlier.usage.input_tokens >= minimum:
            read += call.usage.cache_read_tokens
            offered += earlier.usage.input_tokens
    if offered:
        return min(1, read / offered)
    used_the_cache = any(c.usage.cache_read_tokens or c.usage.cache_write_tokens for c in calls)
    return 1.0 if used_the_cache else 0.0


def with_full_history(
    call: StoredCall, request: Request, earlier: Usage | None, cache_share: float, minimum: int
) -> StoredCall:
    """Rebuilds a trimmed call. `earlier` is the usage of the call that it follows on from."""
    billed = call.usage
    tokens = max(1, billed.input_tokens + round((request.tokens - call.sent_tokens) * call.scale))
    offered = min(tokens, earlier.input_tokens) if earlier else 0
    read = round(cache_share * offered) if offered >= minimum else 0
    written = tokens - read if billed.cache_write_tokens else 0
    usage = replace(
        billed,
        input_tokens=tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=kept_for_an_hour(written, billed),
    )
    cost = call.cost
    if cost and call.tariff and (listed := call.tariff.cost(billed)):
        cost = cost * call.tariff.cost(usage) / listed
    return replace(call, usage=usage, cost=cost, rebuilt_from=call)


def kept_for_an_hour(written: int, logged: Usage) -> int:
    """Gives `written` tokens the same share of one-hour writes as the logged call had."""
    return written * logged.cache_write_1h_tokens // (logged.cache_write_tokens or 1)
