"""The stretches of prompts that a cache could have served, each put down to one kind of finding."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from ctxdash.findings.traffic import Traffic
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import positions_of
from ctxdash.providers.cache_rules import CacheKind
from ctxdash.replay import PreparedCall, PreparedConversation
from ctxdash.replay.caching.misses import Miss, MissCause, cache_misses, cost_beyond_reading

SYSTEM = "system"
NEVER_READ = "never_read"
PREFIX = "prefix"
STOPS_SHORT = "stops_short"

_FEWEST_SYSTEM_MISSES = 5
_FEWEST_LONE_CHANGES = 3
_TIMESTAMP_TOKENS = 10
# With any other cause, an uncached system prompt is only a symptom.
_LEAVE_THE_SYSTEM_PROMPT_OPEN = (MissCause.NO_MARK, MissCause.UNEXPLAINED)

_CallKey = tuple[PreparedConversation, int]  # With the call's number.


class Unread(NamedTuple):
    """A stretch of one call's prompt. No two overlap."""

    kind: str  # One of the names above, or else its miss's cause.
    conversation: PreparedConversation
    call: PreparedCall
    start: int
    tokens: int
    miss: Miss | None = None  # None where it might have been read from another conversation.

    @property
    def dollars(self) -> float | None:
        return cost_beyond_reading(self.call, self.start, self.tokens)

    @property
    def key(self) -> _CallKey:
        return self.conversation, self.call.number

    def after(self, position: int) -> "Unread":
        """Gives the part from `position` in the prompt on, which may be empty."""
        end = self.start + self.tokens
        start = min(end, max(self.start, position))
        return self._replace(start=start, tokens=end - start)


def unread_stretches(traffic: Traffic) -> list[Unread]:
    by_call = {each.key: each for each in (*_misses(traffic), *_changes_among_lone_calls(traffic))}
    system_prompts = list(_uncached_system_prompts(traffic, by_call))
    for system in system_prompts:
        if system.key in by_call:
            by_call[system.key] = by_call[system.key].after(system.start + system.tokens)
    # A model that gives no discount for a read loses nothing by a miss.
    return system_prompts + [each for each in by_call.values() if each.tokens and each.dollars != 0]


def _read(call: PreparedCall) -> int:
    return call.stored.as_billed.usage.cache_read_tokens


def _misses(traffic: Traffic) -> Iterator[Unread]:
    for conversation in traffic.conversations:
        for miss in cache_misses(conversation):
            call = miss.call
            if call.stored.is_counted:
                yield Unread(_kind_of(miss), conversation, call, _read(call), miss.tokens, miss)


def _kind_of(miss: Miss) -> str:
    if miss.cause == MissCause.PREFIX_CHANGED:
        return PREFIX
    if miss.cause == MissCause.UNEXPLAINED and miss.cache_seems_absent:
        return NEVER_READ
    return STOPS_SHORT if miss.stopped_short else miss.cause.value


def _changes_among_lone_calls(traffic: Traffic) -> list[Unread]:
    """Finds one-call conversations whose system prompts keep their size but never their text."""
    lone = [(each, call) for each, call in traffic.calls() if len(each.calls) == 1]
    lone.sort(key=lambda pair: pair[1].stored.model)
    found = []
    for (_conversation, earlier), (conversation, call) in pairwise(lone):
        old = earlier.request.outline.messages[0]
        new = call.request.outline.messages[0]
        rules = conversation.cache.likeliest.logged[0].rules
        is_alike = (
            old.kind == new.kind == Kind.SYSTEM
            and abs(old.tokens - new.tokens) <= _TIMESTAMP_TOKENS
            and earlier.stored.model == call.stored.model
        )
        could_be_cached = rules.kind != CacheKind.NONE and new.tokens >= rules.minimum
        has_changed = old.fingerprint != new.fingerprint
        if is_alike and has_changed and could_be_cached and _read(call) < new.tokens / 2:
            tokens = round(new.tokens * call.stored.scale)
            found.append(Unread(PREFIX, conversation, call, 0, tokens).after(_read(call)))
    return found if len(found) >= _FEWEST_LONE_CHANGES else []


def _uncached_system_prompts(traffic: Traffic, others: dict[_CallKey, Unread]) -> Iterator[Unread]:
    """Finds a long system prompt that half or more of a model's calls paid for in full."""
    sent_by_model = defaultdict(list)
    for system in _long_system_prompts(traffic):
        stored = system.call.stored
        sent_by_model[stored.model, stored.time is None].append(system)
    for sent in sent_by_model.values():
        missed = [
            system.after(_read(system.call))
            for system in sent
            if _read(system.call) < system.tokens / 2 and not _is_explained(others.get(system.key))
        ]
        if len(missed) >= max(_FEWEST_SYSTEM_MISSES, len(sent) / 2):
            yield from missed


def _is_explained(other: Unread | None) -> bool:
    if other is None:
        return False
    return other.miss is None or other.miss.cause not in _LEAVE_THE_SYSTEM_PROMPT_OPEN


def _long_system_prompts(traffic: Traffic) -> Iterator[Unread]:
    for conversation, call in traffic.calls():
        # Estimated usage says nothing of the cache, and a first call may find it cold.
        opens_a_conversation = call.number == 1 and len(conversation.calls) > 1
        if not call.stored.tells_of_the_cache or opens_a_conversation:
            continue
        outline = call.request.outline
        system_messages = min(outline.history_start, call.request.end)
        positions = islice(positions_of(call.stored.ranges), system_messages)
        chunks = sum(sum(conversation.messages[position].chunks) for position in positions)
        tokens = round((outline.tokens_before[system_messages] - chunks) * call.stored.scale)
        if tokens > traffic.long_system_prompt:
            yield Unread(SYSTEM, conversation, call, 0, tokens)
