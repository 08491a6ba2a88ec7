"""Estimates what calls that were trimmed or marked live would have cost as the app sent them.

Every policy is set against that estimate.
"""

from collections.abc import Sequence
from dataclasses import replace

from ctxdash.prompts.cache_marks import NO_MARKS, CacheMarks, Mark
from ctxdash.providers.cache_rules import CacheKind, CacheRules
from ctxdash.replay.caching.doubts import logged_prompts
from ctxdash.replay.caching.inference import caches_its_tail, rules_by_call
from ctxdash.replay.caching.prompt import Prompt
from ctxdash.replay.caching.simulation import Expected, expect
from ctxdash.replay.caching.times import likeliest_times
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.replay.stored import StoredCall


def rebuild_changed_calls(calls: Sequence[PreparedCall]) -> None:
    """Gives each call that a live policy changed a `stored` with its full history and own marks."""
    if not any(_was_changed(call) for call in calls):
        return
    rules = rules_by_call(calls)
    served = [_share_served(call, calls, each) for call, each in zip(calls, rules, strict=True)]
    measured = [share for share in served if share is not None]
    usual_share = sum(measured) / len(measured) if measured else 1.0
    marks = _app_marks(calls)
    for call in calls:
        if _was_changed(call):
            call.stored = _with_full_length(call)

    expected: list[Expected] = []
    times = likeliest_times(calls, rules)
    for index, (call, prompt) in enumerate(zip(calls, logged_prompts(calls), strict=True)):
        entries = () if call.cached_by is None else expected[call.cached_by].entries
        age = call.stored.opening_age
        expected.append(expect(prompt, marks[index], rules[index], entries, times[index], age))
        if call.stored.rebuilt_from:
            share = served[index]
            share = usual_share if share is None else share
            call.stored = _with_cache_use(call.stored, prompt, expected[index], rules[index], share)


def _was_changed(call: PreparedCall) -> bool:
    """Tells whether a policy changed the call, and its full history was stored."""
    stored = call.stored
    return stored.was_marked or bool(
        stored.cut_tokens and call.request.tokens != stored.sent_tokens
    )


def _share_served(
    call: PreparedCall, calls: Sequence[PreparedCall], rules: CacheRules
) -> float | None:
    """Measures how much of the last prompt was read. None if the call couldn't have read it."""
    if call.follows is None or rules.kind == CacheKind.NONE:
        return None
    earlier = calls[call.follows]
    offered = earlier.stored.usage.input_tokens
    only_grew = (
        call.shared == earlier.request.end and call.stored.cut_tokens == earlier.stored.cut_tokens
    )
    if not only_grew or offered < rules.minimum:
        return None
    if rules.kind == CacheKind.MARKS:
        is_long = bool(earlier.stored.usage.cache_write_1h_tokens)
        if not caches_its_tail(earlier) or (call.gap or 0) > rules.lifetime(is_long):
            return None
    read = call.stored.usage.cache_read_tokens
    return min(1, (read + max(rules.step, 20)) / offered) if read else 0


def _app_marks(calls: Sequence[PreparedCall]) -> list[CacheMarks]:
    """Gives the noted marks, or else those that the calls which the policy didn't mark show."""
    unmarked = [call for call in calls if call.request.end and not call.stored.was_marked]
    marks_its_tail = any(caches_its_tail(call) for call in unmarked)
    marks_something = any(
        call.stored.usage.cache_read_tokens or call.stored.usage.cache_write_tokens
        for call in unmarked
    )
    is_long = any(call.stored.usage.cache_write_1h_tokens for call in unmarked)
    found = []
    for call in calls:
        noted = call.stored.marks or NO_MARKS
        if noted.marks or noted.top_level or call.stored.was_marked or not marks_something:
            found.append(noted)
        elif marks_its_tail:
            found.append(CacheMarks((Mark(call.request.end - 1, is_long),)))
        else:
            found.append(CacheMarks((Mark(call.request.history_start - 1, is_long),)))
    return found


def _with_full_length(call: PreparedCall) -> StoredCall:
    billed = call.stored
    restored = round((call.request.tokens - billed.sent_tokens) * billed.scale)
    usage = replace(billed.usage, input_tokens=max(1, billed.usage.input_tokens + restored))
    return replace(billed, usage=usage, rebuilt_from=billed)


def _with_cache_use(
    call: StoredCall, prompt: Prompt, expected: Expected, rules: CacheRules, share: float
) -> StoredCall:
    billed = call.as_billed.usage
    promised = prompt.billed(expected.read_to)
    read = round(share * (promised - promised % rules.step))
    if rules.kind == CacheKind.PREFIX and prompt.fixed >= rules.minimum:
        read = max(read, min(billed.cache_read_tokens, round(prompt.fixed)))
    written = long_lived = 0
    if rules.kind == CacheKind.MARKS:
        written = max(0, round(prompt.billed(expected.written_to)) - read)
        long_lived = max(0, round(prompt.billed(expected.long_lived_to)) - read)
    usage = replace(
        call.usage,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=long_lived,
    )
    cost = call.cost
    if cost and call.tariff and (listed := call.tariff.cost(billed)):
        cost = (cost - call.fees) * call.tariff.cost(usage) / listed + call.fees
    return replace(call, usage=usage, cost=cost)
