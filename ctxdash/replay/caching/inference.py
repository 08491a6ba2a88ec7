"""What a conversation's usage shows of its cache: the kind, the minimum, and the app's marks."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ctxdash.prompts.cache_marks import NO_MARKS, CacheMarks, Mark
from ctxdash.providers.cache_rules import CacheKind, CacheRules
from ctxdash.providers.usage import Usage
from ctxdash.replay.caching.prompt import Prompt
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.trim.caching.habits import Unchanged
from ctxdash.trim.caching.moving import in_order
from ctxdash.trim.plan import Request

NO_CACHE = CacheRules(CacheKind.NONE)
_AFTER_THE_LAST_MARK = 10  # Tokens that open the reply, and are never cached.
_FEWEST_FOR_A_MINIMUM = 2  # Short prompts that went uncached. One may be chance.


def rules_by_call(calls: Sequence[PreparedCall]) -> list[CacheRules]:
    """Gives each call its model's rules, corrected by the log, or guessed from it if there are none."""
    by_model = {}
    for model in {call.stored.model for call in calls}:
        own = [call for call in calls if call.stored.model == model]
        rules = own[0].stored.cache_rules
        if rules is None or rules.kind == CacheKind.NONE:
            rules = _guessed_rules(own)
        by_model[model] = replace(rules, minimum=_minimum(own, rules))
    # Estimated usage says nothing of the cache, nor does a call without its messages.
    return [
        by_model[call.stored.model]
        if call.request.end and call.stored.tells_of_the_cache
        else NO_CACHE
        for call in calls
    ]


def smallest_cached(calls: Sequence[PreparedCall]) -> int | None:
    """Finds the shortest prefix that the log shows being read or written."""
    usages = [call.stored.as_billed.usage for call in calls]
    sizes = [u.cache_read_tokens or u.cache_write_tokens for u in usages]
    return min(filter(None, sizes), default=None)


def _guessed_rules(calls: Sequence[PreparedCall]) -> CacheRules:
    """Takes a cache that reports writes to work at marks, as all such that we know of do."""
    if any(call.stored.usage.cache_write_tokens for call in calls):
        return CacheRules(CacheKind.MARKS)
    if any(call.stored.usage.cache_read_tokens for call in calls):
        return CacheRules(CacheKind.PREFIX)
    return NO_CACHE


def _minimum(calls: Sequence[PreparedCall], rules: CacheRules) -> int:
    """Lowers the minimum to what was cached, or raises it past what repeatedly wasn't."""
    smallest = smallest_cached(calls)
    if smallest is None:
        return rules.minimum
    passed_over = []
    for earlier, call in pairwise(calls):
        offered = earlier.stored.as_billed.usage.input_tokens
        # A pause or a changed prompt explains a miss whatever the minimum.
        came_soon = (call.gap or 0) <= rules.lifetime(False)
        could_be_read = came_soon and call.unchanged == Unchanged.EVERYTHING
        was_read = call.stored.as_billed.usage.cache_read_tokens > 0
        if rules.minimum <= offered < smallest and could_be_read and not was_read:
            passed_over.append(offered)
    if len(passed_over) >= _FEWEST_FOR_A_MINIMUM:
        return max(passed_over) + 1
    return min(rules.minimum, smallest)


def caches_its_tail(call: PreparedCall) -> bool:
    """Tells whether the call, as billed, read or wrote its prompt to the very end."""
    return _reaches_the_end(call.stored.as_billed.usage, call.request)


def _reaches_the_end(usage: Usage, request: Request) -> bool:
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    last_message = request.outline.messages[request.end - 1].tokens
    return cached > 0 and usage.input_tokens - cached <= _AFTER_THE_LAST_MARK + last_message / 2


def marks_by_call(
    calls: Sequence[PreparedCall], prompts: Sequence[Prompt], rules: Sequence[CacheRules]
) -> list[CacheMarks]:
    """Gives each call the app's marks: those noted at ingest, and those that only its usage shows.

    A tracer may leave marks out, and a proxy may add its own, so the usage is read in any case.
    """
    opening_is_marked = any(
        _reads_only_the_opening(call, prompt, calls)
        for call, prompt in zip(calls, prompts, strict=True)
    )
    found = []
    is_long = False
    for call, prompt, its_rules in zip(calls, prompts, rules, strict=True):
        noted = call.stored.marks or NO_MARKS
        if call.stored.usage.cache_write_tokens:
            is_long = (
                2 * call.stored.usage.cache_write_1h_tokens > call.stored.usage.cache_write_tokens
            )
        if its_rules.kind != CacheKind.MARKS or call.stored.was_marked:
            found.append(noted)
            continue
        places = _places_shown(call, prompt, noted, its_rules)
        if opening_is_marked and not noted.marks:
            places.add(call.request.history_start - 1)
        inferred = [Mark(at, is_long) for at in places]
        found.append(noted._replace(marks=in_order([*noted.marks, *inferred])))
    return found


def _places_shown(
    call: PreparedCall, prompt: Prompt, noted: CacheMarks, rules: CacheRules
) -> set[int]:
    """Finds the mark at which the cached part of the prompt ends, unless it is known already."""
    request = call.request
    tail = request.end - 1
    if noted.top_level or rules.marks_last_message or any(m.at == tail for m in noted.marks):
        return set()
    usage = call.stored.usage
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    if _reaches_the_end(usage, request):
        return {tail}
    if noted.marks or not cached:
        return set()
    if cached <= prompt.fixed + prompt.slack(request.fixed_tokens):
        return {request.history_start - 1}
    sizes = request.outline.tokens_before
    wanted = sizes[request.end] - (usage.input_tokens - cached) / prompt.scale
    after = max(1, bisect_left(sizes, wanted, hi=request.end))
    nearest = min((after - 1, after), key=lambda count: abs(sizes[count] - wanted))
    return {nearest - 1}


def _reads_only_the_opening(
    call: PreparedCall, prompt: Prompt, calls: Sequence[PreparedCall]
) -> bool:
    """Tells whether it read the tools and system prompt alone, which takes a mark right there."""
    if call.stored.was_marked:
        return False
    most = prompt.fixed + prompt.slack(call.request.fixed_tokens)
    could_be_a_tail = (
        call.follows is not None and calls[call.follows].stored.usage.input_tokens <= most
    )
    return 0 < call.stored.usage.cache_read_tokens <= most and not could_be_a_tail
