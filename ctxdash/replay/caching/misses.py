"""Which logged calls paid again for what an earlier call had sent, and why."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from ctxdash.providers.cache_rules import CacheKind, CacheRules
from ctxdash.replay.caching.inference import caches_its_tail
from ctxdash.replay.conversation import PreparedConversation
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.trim.caching.habits import Unchanged

# Less than these is rounding, or our estimates.
_FEWEST_TOKENS = 128
_LEAST_SHARE = 0.05
_FULL_MISS_SHARE = 0.9


class MissCause(StrEnum):
    EXPIRED = "expired"
    PREFIX_CHANGED = "prefix_changed"
    CUT = "cut"
    OTHER_MODEL = "other_model"
    UNDER_MINIMUM = "under_minimum"
    NO_MARK = "no_mark"
    UNEXPLAINED = "unexplained"


class Miss(NamedTuple):
    call: PreparedCall
    cause: MissCause
    tokens: int  # Sent before, and not read from the cache.
    dollars: float | None  # What they cost beyond reading them. None without a price.
    is_whole: bool  # Next to nothing was read.
    rules: CacheRules
    changed_message: int | None = None  # For PREFIX_CHANGED, from 0. None if the tools changed.


def cache_misses(conversation: PreparedConversation) -> Iterator[Miss]:
    """Goes through the calls that missed, as they were billed. A model with no cache has none."""
    for logged in conversation.cache.likeliest.logged:
        call = logged.call
        if call.follows is None or logged.rules.kind == CacheKind.NONE:
            continue
        earlier = conversation.calls[call.follows]
        resent = _resent_tokens(call, earlier)
        tokens = resent - call.stored.as_billed.usage.cache_read_tokens
        if tokens < max(_FEWEST_TOKENS + logged.rules.step, _LEAST_SHARE * resent):
            continue
        cause = _cause(call, earlier, logged.rules, conversation)
        yield Miss(
            call=call,
            cause=cause,
            tokens=tokens,
            dollars=_extra_cost(call, tokens),
            is_whole=tokens >= _FULL_MISS_SHARE * resent,
            rules=logged.rules,
            changed_message=call.shared if cause == MissCause.PREFIX_CHANGED else None,
        )


def _resent_tokens(call: PreparedCall, earlier: PreparedCall) -> int:
    """Counts what comes before the last reply, up to the size of the earlier prompt."""
    request = call.request
    replies = request.outline.steps_between(0, request.end)
    if not replies:  # A side call, such as for a title, resends nothing.
        return 0
    billed = call.stored.as_billed.usage.input_tokens
    earlier_billed = earlier.stored.as_billed.usage.input_tokens
    if call.unchanged == Unchanged.EVERYTHING and not call.stored.cut_tokens:
        return min(billed, earlier_billed)
    new = request.outline.history_tokens(replies[-1], request.end) * call.stored.scale
    return min(round(billed - new), earlier_billed)


def _cause(
    call: PreparedCall, earlier: PreparedCall, rules: CacheRules, conversation: PreparedConversation
) -> MissCause:
    """Names the first thing that would have to be mended for the call to be read."""
    if call.stored.model != earlier.stored.model:
        return MissCause.OTHER_MODEL
    if call.stored.cut_tokens != earlier.stored.cut_tokens or _app_cut_history(call, earlier):
        return MissCause.CUT
    if call.unchanged != Unchanged.EVERYTHING:
        return MissCause.PREFIX_CHANGED
    if earlier.stored.as_billed.usage.input_tokens < rules.minimum:
        return MissCause.UNDER_MINIMUM
    if rules.kind == CacheKind.MARKS and not _has_a_mark_within_reach(call, earlier, rules):
        return MissCause.NO_MARK
    if call.gap and call.gap > rules.lifetime(_was_kept_long(earlier, conversation)):
        return MissCause.EXPIRED
    return MissCause.UNEXPLAINED


def _app_cut_history(call: PreparedCall, earlier: PreparedCall) -> bool:
    """Tells whether the app dropped old turns itself, and kept the newest."""
    if call.unchanged != Unchanged.SYSTEM_PROMPT:
        return False
    last_sent = earlier.stored.ranges[-1][1] - 1
    keeps_the_newest = any(start <= last_sent < stop for start, stop in call.stored.ranges)
    return keeps_the_newest and call.request.end <= earlier.request.end + 1


def _has_a_mark_within_reach(call: PreparedCall, earlier: PreparedCall, rules: CacheRules) -> bool:
    if rules.marks_last_message:
        return not (earlier.stored.marks and earlier.stored.marks.explicit_only) or caches_its_tail(
            earlier
        )
    if not caches_its_tail(earlier):
        return False
    added = call.request.outline.blocks_between(earlier.request.end, call.request.end)
    return not rules.look_back or added < rules.look_back


def _was_kept_long(call: PreparedCall, conversation: PreparedConversation) -> bool:
    """Tells whether the last write up to this call asked for the longer lifetime."""
    usage = call.stored.as_billed.usage
    if usage.cache_write_tokens or call.follows is None:
        return 2 * usage.cache_write_1h_tokens > usage.cache_write_tokens
    return bool(conversation.calls[call.follows].stored.as_billed.usage.cache_write_1h_tokens)


def _extra_cost(call: PreparedCall, tokens: int) -> float | None:
    billed = call.stored.as_billed
    if billed.tariff is None or billed.cost is None:
        return None
    usage = billed.usage
    start = usage.cache_read_tokens
    paid = float(billed.tariff.input_cost(usage, start, start + tokens))
    read_price = billed.tariff.rates_for(usage.input_tokens).per_token.cache_read
    return max(0, paid - tokens * read_price) * call.markup
