"""Which logged calls paid again for what an earlier call had sent, and why.

It reads the calls as they were billed. docs/findings.md says how the causes are told apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from ctxdash.prompts.cache_marks import NO_MARKS
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import positions_of
from ctxdash.providers.cache_rules import CacheKind, CacheRules
from ctxdash.providers.usage import Usage
from ctxdash.replay.caching.model import Logged
from ctxdash.replay.conversation import PreparedConversation
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.trim.caching.habits import Unchanged

# Less than these is rounding, or our estimates.
_FEWEST_TOKENS = 128
_LEAST_SHARE = 0.05
_WHOLE_SHARE = 0.9
_SHORTEST_KNOWN_LIFETIME = 300  # Seconds. Assumed where a provider names none.
_QUICK_MISSES_TO_DOUBT_A_CACHE = 2  # One may be chance.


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
    earlier: PreparedCall  # The call whose prompt it could have read.
    cause: MissCause  # The one that its cost is put down to.
    other_causes: Sequence[MissCause]  # That would have lost some of it too.
    tokens: int  # Sent before, and not read from the cache.
    dollars: float | None  # What they cost beyond reading them. None without a price.
    is_whole: bool  # Next to nothing was read.
    rules: CacheRules
    minimum: int  # Tokens.
    changed_message: int | None  # The first that differs, from 0. None if none, or the tools, did.
    is_out_of_reach: bool  # There was a mark, but too many blocks after the cached part.
    cache_seems_absent: bool  # None of the conversation's calls to this model read or wrote.

    @property
    def stopped_short(self) -> bool:
        """Tells whether a prefix cache served part, as one that stores whole blocks always does."""
        is_by_prefix = self.rules.kind == CacheKind.PREFIX
        return is_by_prefix and self.cause == MissCause.UNEXPLAINED and not self.is_whole


def cache_misses(conversation: PreparedConversation) -> list[Miss]:
    """Lists the calls that missed. A model with no cache has none, nor has estimated usage."""
    all_logged = conversation.cache.likeliest.logged
    caches = {
        model: _CacheInUse([each for each in all_logged if each.call.stored.model == model])
        for model in {each.call.stored.model for each in all_logged}
    }
    misses = []
    for logged in all_logged:
        call = logged.call
        if call.follows is None or logged.rules.kind == CacheKind.NONE:
            continue
        earlier = conversation.calls[call.follows]
        if not earlier.request.end:
            continue
        pair = _Pair(conversation, call, earlier, logged.rules, caches[call.stored.model])
        if pair.is_a_miss:
            misses.append(pair.miss(read_its_history=_read_its_history(logged)))
    return misses


def cost_beyond_reading(call: PreparedCall, start: int, tokens: int) -> float | None:
    """Gives what a stretch of the billed prompt cost, less what reading it would have."""
    billed = call.stored.as_billed
    if billed.tariff is None or billed.cost is None:
        return None
    paid = float(billed.tariff.input_cost(billed.usage, start, start + tokens))
    read_price = billed.tariff.rates_for(billed.usage.input_tokens).per_token.cache_read
    return round(max(0, paid - tokens * read_price) * call.markup, 12)


def _billed(call: PreparedCall) -> Usage:
    return call.stored.as_billed.usage


def _read_its_history(logged: Logged) -> bool:
    """Tells whether it read past the tools and system prompt, which other conversations share."""
    opening = logged.prompt.fixed + logged.prompt.slack(logged.call.request.fixed_tokens)
    return _billed(logged.call).cache_read_tokens > opening


@dataclass
class _CacheInUse:
    """What all of one model's calls in a conversation show of its cache."""

    logged: list[Logged]

    @cached_property
    def hides_its_writes(self) -> bool:
        """History is read though no write is reported, as in the logs of some tracers."""
        if any(_billed(each.call).cache_write_tokens for each in self.logged):
            return False
        return any(_read_its_history(each) for each in self.logged)

    @cached_property
    def seems_absent(self) -> bool:
        """Nothing was ever read or written, even straight after a long enough prompt."""
        usages = [_billed(each.call) for each in self.logged]
        if any(usage.cache_read_tokens or usage.cache_write_tokens for usage in usages):
            return False
        quick_misses = [
            each
            for each in self.logged
            if each.promised and (each.call.gap or 0) <= _SHORTEST_KNOWN_LIFETIME
        ]
        return len(quick_misses) >= _QUICK_MISSES_TO_DOUBT_A_CACHE


@dataclass
class _Pair:
    """A call, set against the one that it follows on from. Sizes are in the provider's tokens."""

    conversation: PreparedConversation
    call: PreparedCall
    earlier: PreparedCall
    rules: CacheRules
    cache: _CacheInUse

    @property
    def is_a_miss(self) -> bool:
        if self.earlier.stored.usage_is_estimated and not self._is_whole:
            return False  # The gap may be our estimate's.
        return self._missed >= max(_FEWEST_TOKENS + self.rules.step, _LEAST_SHARE * self._resent)

    def miss(self, *, read_its_history: bool) -> Miss:
        cause, *others = self._causes(read_its_history)
        has_changed = MissCause.PREFIX_CHANGED in (cause, *others)
        read = _billed(self.call).cache_read_tokens
        return Miss(
            call=self.call,
            earlier=self.earlier,
            cause=cause,
            other_causes=others,
            tokens=self._missed,
            dollars=cost_beyond_reading(self.call, read, self._missed),
            is_whole=self._is_whole,
            rules=self.rules,
            minimum=self._minimum,
            changed_message=self.call.shared if has_changed else None,
            is_out_of_reach=self._is_out_of_reach and self._unmarked < _FEWEST_TOKENS,
            cache_seems_absent=self.cache.seems_absent,
        )

    def _causes(self, read_its_history: bool) -> list[MissCause]:
        """Lists all that stood in the way of a read. The first accounts for most of the miss."""
        if _billed(self.earlier).input_tokens < self._minimum:
            return [MissCause.UNDER_MINIMUM]
        if self.call.stored.model != self.earlier.stored.model:
            return [MissCause.OTHER_MODEL]
        changes = self._changes()
        expiry = [MissCause.EXPIRED] if self._has_expired(read_its_history) else []
        lacks_a_mark = self._unmarked >= _FEWEST_TOKENS or self._is_out_of_reach
        no_mark = [MissCause.NO_MARK] if lacks_a_mark else []

        half = self._missed / 2
        # A cut loses nothing that a pause hasn't lost already.
        is_a_free_cut = changes == [MissCause.CUT] and expiry and self._unmarked < half
        if changes and self._changed >= half and not is_a_free_cut:
            return changes + no_mark + expiry
        if self._unmarked >= half:
            return no_mark + changes + expiry
        if self.rules.kind == CacheKind.MARKS and (expiry or changes or self._is_out_of_reach):
            return expiry + changes + no_mark  # An entry is read whole, so any change loses it.
        return (expiry or [MissCause.UNEXPLAINED]) + changes + no_mark

    @cached_property
    def _resent(self) -> int:
        """How much of the prompt the earlier call had sent too, wherever it now stands."""
        now = _billed(self.call).input_tokens
        before = _billed(self.earlier).input_tokens
        if self.call.unchanged == Unchanged.EVERYTHING and not self._was_cut_live:
            return min(now, before)
        request = self.call.request
        replies = request.outline.steps_between(0, request.end)
        if not replies:  # A side call, such as for a title, resends nothing.
            return 0
        new = request.outline.history_tokens(replies[-1], request.end)
        if not self.call.stored.cut_tokens:
            new += self._new_tokens_before(replies[-1])
        return max(0, min(round(now - new * self.call.stored.scale), before))

    def _new_tokens_before(self, stop: int) -> int:
        """Estimates the text that the app put into its history, such as a summary or passages."""
        sent = set(positions_of(self.earlier.stored.ranges))
        tokens = 0
        for position in list(positions_of(self.call.stored.ranges))[:stop]:
            if position not in sent:
                message = self.conversation.messages[position]
                # A changed system prompt is taken to be the old one, but for its passages.
                tokens += sum(message.chunks) if message.kind == Kind.SYSTEM else message.tokens
        return tokens

    @property
    def _missed(self) -> int:
        return self._resent - _billed(self.call).cache_read_tokens

    @property
    def _is_whole(self) -> bool:
        return self._missed >= _WHOLE_SHARE * self._resent

    @property
    def _was_cut_live(self) -> bool:
        return self.call.stored.cut_tokens != self.earlier.stored.cut_tokens

    @property
    def _minimum(self) -> int:
        """The documented one, where the log seems to show more: pauses can look like that."""
        documented = self.call.stored.cache_rules
        if documented is None or documented.kind == CacheKind.NONE:
            return self.rules.minimum
        return min(self.rules.minimum, max(documented.minimum, documented.highest_minimum))

    def _changes(self) -> list[MissCause]:
        """Names the ways in which the resent part differs from the earlier prompt."""
        if self.call.unchanged == Unchanged.EVERYTHING:
            return [MissCause.CUT] if self._was_cut_live else []
        if not self._was_cut_live and self._only_the_new_part_differs:
            return []
        cut = [MissCause.CUT] if self._was_cut_live or self._app_dropped_history else []
        shared = self.call.shared
        opening_changed = shared is None or shared < self.earlier.request.history_start
        if opening_changed or not cut:
            return [MissCause.PREFIX_CHANGED, *cut]
        return cut

    @property
    def _only_the_new_part_differs(self) -> bool:
        """True of a retry, and of a question that was edited and asked again."""
        request = self.call.request
        last_reply = max(request.outline.steps_between(0, request.end), default=0)
        return self.call.shared is not None and self.call.shared > last_reply

    @property
    def _app_dropped_history(self) -> bool:
        """Tells whether more old messages went than came in their place."""
        before = set(positions_of(self.earlier.stored.ranges))
        now = list(positions_of(self.call.stored.ranges))
        last_reply = max(self.call.request.outline.steps_between(0, len(now)), default=0)
        put_in = [position for position in now[:last_reply] if position not in before]
        return len(before.difference(now)) > len(put_in)

    @property
    def _changed(self) -> float:
        """How much of the miss lies after the first change."""
        if self.call.shared is None or self.call.stored.cut_tokens or self._was_cut_live:
            return self._missed
        tokens_before = self.call.request.outline.tokens_before
        after = tokens_before[self.call.request.end] - tokens_before[self.call.shared]
        unchanged = _billed(self.call).input_tokens - after * self.call.stored.scale
        return min(self._missed, self._resent - unchanged)

    @property
    def _unmarked(self) -> int:
        """How much of the miss the earlier call left out of the cache, for want of a mark."""
        if self.rules.kind != CacheKind.MARKS or self.earlier.stored.usage_is_estimated:
            return 0
        noted = self.earlier.stored.marks or NO_MARKS
        provider_marks_it = self.rules.marks_last_message and not noted.explicit_only
        if provider_marks_it or self.cache.hides_its_writes:
            return 0
        before = _billed(self.earlier)
        cached = before.cache_read_tokens + before.cache_write_tokens
        return max(0, min(self._missed, self._resent - cached))

    @property
    def _is_out_of_reach(self) -> bool:
        """Tells whether every mark lies too many blocks after the end of the earlier prompt."""
        stored = self.call.stored
        only_grew = self.call.unchanged == Unchanged.EVERYTHING
        if not self.rules.look_back or stored.was_marked or not only_grew:
            return False
        start = self.earlier.request.end
        ends = [mark.at + 1 for mark in (stored.marks or NO_MARKS).marks if mark.at + 1 >= start]
        nearest = min(ends, default=self.call.request.end)
        return self.call.request.outline.blocks_between(start, nearest) >= self.rules.look_back

    def _has_expired(self, read_its_history: bool) -> bool:
        if self.call.gap is None or self.cache.seems_absent:
            return False
        if self.rules.kind == CacheKind.PREFIX and read_its_history:
            return False
        if not self.rules.lifetime_seconds:
            return self.call.gap > _SHORTEST_KNOWN_LIFETIME
        return self.call.gap > self.rules.lifetime(self._was_kept_long())

    def _was_kept_long(self) -> bool:
        """Tells whether the end of the last write asked for the longer lifetime."""
        writer = self.earlier
        while not _billed(writer).cache_write_tokens and writer.follows is not None:
            writer = self.conversation.calls[writer.follows]
        usage = _billed(writer)
        if usage.cache_write_1h_tokens:  # Long-lived writes come first, so all must be.
            return usage.cache_write_1h_tokens >= usage.cache_write_tokens
        noted = writer.stored.marks or NO_MARKS  # Many logs don't split writes by lifetime.
        return noted.top_level_is_long or bool(noted.marks and noted.marks[-1].is_long)
