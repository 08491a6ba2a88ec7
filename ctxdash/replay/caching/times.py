"""When each call was made, as far as the cache cares, where the log has no timestamps."""

from collections.abc import Sequence

from ctxdash.providers.cache_rules import CacheKind, CacheRules
from ctxdash.replay.caching.inference import caches_its_tail
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.trim.caching.habits import Unchanged

_PAUSES_TO_AN_ABSENCE = 5  # At the unkind end, one in so many outlasts the longer lifetime too.


def likeliest_times(calls: Sequence[PreparedCall], rules: Sequence[CacheRules]) -> list[float]:
    """Takes an undated call to come straight after the last, unless it found the cache empty."""
    times = []
    time = _first_time(calls)
    for call, its_rules in zip(calls, rules, strict=True):
        if call.stored.time:
            time = call.stored.time
        elif _found_the_cache_empty(call, calls, its_rules):
            time += _just_past(its_rules, is_long=_wrote_for_long(call))
        times.append(time)
    return times


def unkind_times(calls: Sequence[PreparedCall], rules: Sequence[CacheRules]) -> list[float]:
    """Also puts a pause before each undated turn, unless the log shows that there was none."""
    times = []
    time = _first_time(calls)
    pauses = 0
    for call, its_rules in zip(calls, rules, strict=True):
        if call.stored.time:
            time = call.stored.time
        elif _found_the_cache_empty(call, calls, its_rules) or _may_hide_a_pause(call, calls):
            pauses += 1
            is_absence = pauses % _PAUSES_TO_AN_ABSENCE == 0
            time += _just_past(its_rules, is_long=is_absence or _wrote_for_long(call))
        times.append(time)
    return times


def _first_time(calls: Sequence[PreparedCall]) -> float:
    return next((call.stored.time for call in calls if call.stored.time), 0.0)


def _just_past(rules: CacheRules, *, is_long: bool) -> float:
    return rules.lifetime(is_long) + 1 if rules.lifetime_seconds else 0


def _wrote_for_long(call: PreparedCall) -> bool:
    return call.stored.as_billed.usage.cache_write_1h_tokens > 0


def _found_the_cache_empty(
    call: PreparedCall, calls: Sequence[PreparedCall], rules: CacheRules
) -> bool:
    """Tells whether it wrote again most of what the last call had cached, with nothing changed."""
    if rules.kind != CacheKind.MARKS or call.follows is None or call.shared is None:
        return False
    earlier = calls[call.follows].stored.as_billed.usage
    usage = call.stored.as_billed.usage
    cached = earlier.cache_read_tokens + earlier.cache_write_tokens
    is_unchanged = call.unchanged == Unchanged.EVERYTHING
    return is_unchanged and usage.cache_write_tokens > 0 and usage.cache_read_tokens < cached / 2


def _may_hide_a_pause(call: PreparedCall, calls: Sequence[PreparedCall]) -> bool:
    """Tells whether it opens a turn after a call whose history wasn't cached, so couldn't expire."""
    if call.follows is None or call.request.opening != call.request.end - 1:
        return False
    earlier = calls[call.follows]
    return not earlier.request.end or not caches_its_tail(earlier)
