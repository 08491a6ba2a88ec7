"""A conversation made ready for replay. All that no policy changes is worked out once, here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ctxdash.facts import NO_FACTS
from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind
from ctxdash.replay.caching import CacheUse, cache_minimum
from ctxdash.replay.rebuilding import cache_share_between_cuts, with_full_history
from ctxdash.replay.reused_facts import FactPositions, ReusedFact, fact_positions, reused_facts
from ctxdash.replay.stored import StoredCall, StoredMessage
from ctxdash.trim.outline import Outline, never_later_than_the_next
from ctxdash.trim.plan import Request
from ctxdash.trim.relevance import Vector


@dataclass(slots=True)
class PreparedCall:
    stored: StoredCall
    number: int  # From 1, among the conversation's billed calls.
    request: Request
    follows: int | None  # The index of the call that it follows on from.
    cache: CacheUse
    reused_facts: list[ReusedFact]
    list_price: float = 0  # What its tariff asks for the logged usage; 0 without one.
    markup: float = 0  # Its cost over its list price, so that a reseller's margin carries over.
    cost_a_token: float = 0  # Of input, on average, as it was billed.


class PreparedConversation:
    def __init__(
        self,
        messages: Sequence[StoredMessage],
        calls: Sequence[StoredCall],
        *,
        key: int = 0,
        name: str = "",
        has_text: bool = False,
    ) -> None:
        """Prepares `calls`, in the order that they were made. `messages` are by position."""
        self.key = key
        self.name = name
        self.messages = messages
        self.has_text = has_text
        self.has_vectors = has_text and all(m.vector for m in messages if m.kind != Kind.SYSTEM)
        self.is_agent = _is_agent(messages, calls)
        self.is_dated = all(call.time is not None for call in calls)
        self.limits = {call.limit for call in calls}
        self.calls: list[PreparedCall] = []
        self._call_by_reply: dict[int | None, int] = {}

        minimum = cache_minimum(call.usage for call in calls)
        cache_share = cache_share_between_cuts(calls, minimum)
        for call, (request, positions) in zip(calls, self._requests(calls), strict=True):
            follows = self._call_followed(call, request)
            if call.cut_tokens and request.tokens != call.sent_tokens:
                earlier = None if follows is None else self.calls[follows].stored.usage
                call = with_full_history(call, request, earlier, cache_share, minimum)
            reply = NO_FACTS if call.reply is None else messages[call.reply].facts
            prepared = PreparedCall(
                stored=call,
                number=len(self.calls) + 1,
                request=request,
                follows=follows,
                cache=self._cache_use(call, request, follows, minimum),
                reused_facts=reused_facts(reply, positions, request),
            )
            _note_prices(prepared)
            self._call_by_reply[call.reply] = len(self.calls)
            self.calls.append(prepared)

    def _requests(self, calls: Sequence[StoredCall]) -> list[tuple[Request, FactPositions]]:
        """Makes each call's request, and finds where each fact stands in it.

        Working backward lets all the calls along one history share its longest outline.
        """
        first_sent = _times_first_sent(calls) if self.is_dated else defaultdict(float)
        requests = []
        outlined: ranges.Ranges | None = None
        for call in reversed(calls):
            length = ranges.length_of(call.ranges)
            if outlined is None or ranges.common_prefix(call.ranges, outlined) < length:
                outlined = call.ranges
                positions = list(ranges.positions_of(call.ranges))
                outline = self._outline([self.messages[position] for position in positions])
                facts = fact_positions(outline)
                turn_times = never_later_than_the_next(
                    [first_sent[positions[at]] for at in outline.turn_starts]
                )
            request = Request.of(outline, length, call.tool_tokens)
            request.turn_times = turn_times
            requests.append((request, facts))
        return requests[::-1]

    def _outline(self, messages: list[StoredMessage]) -> Outline:
        def vectors_of(positions: list[int]) -> list[Vector] | None:
            return [messages[at].vector or () for at in positions] if self.has_vectors else None

        return Outline(messages, lambda at: messages[at].facts, vectors_of)

    def _call_followed(self, call: StoredCall, request: Request) -> int | None:
        """Finds the call before, unless calls interleave and the one that it answers shares more."""
        if not self.calls:
            return None
        candidates = [len(self.calls) - 1]
        if replies := request.outline.steps_between(0, request.end):
            _start, stop = ranges.first(call.ranges, replies[-1] + 1)[-1]
            if stop - 1 in self._call_by_reply:
                candidates.append(self._call_by_reply[stop - 1])
        return max(
            candidates,
            key=lambda at: ranges.common_prefix(call.ranges, self.calls[at].stored.ranges),
        )

    def _cache_use(
        self, call: StoredCall, request: Request, follows: int | None, minimum: int
    ) -> CacheUse:
        earlier = call if follows is None else self.calls[follows].stored
        shared: int | None = None
        if follows is None:  # Other conversations may have cached the system prompt.
            shared = min(request.outline.history_start, request.end)
        elif earlier.tool_tokens == call.tool_tokens and earlier.model == call.model:
            shared = ranges.common_prefix(call.ranges, earlier.ranges)
        return CacheUse(call.usage, earlier.usage, request, call.scale, shared, minimum)


def _note_prices(call: PreparedCall) -> None:
    tariff = call.stored.tariff
    usage = call.stored.usage
    if tariff is None or call.stored.cost is None:
        return
    call.list_price = float(tariff.cost(usage))
    if call.list_price:
        call.markup = float(call.stored.cost) / call.list_price
    input_price = float(tariff.input_cost(usage, 0, usage.input_tokens))
    call.cost_a_token = input_price * call.markup / (usage.input_tokens or 1)


def _is_agent(messages: Sequence[StoredMessage], calls: Sequence[StoredCall]) -> bool:
    """Tells whether it has tools, or a program writes half of its later user messages."""
    if any(call.tool_tokens for call in calls) or any(m.kind == Kind.TOOL for m in messages):
        return True
    later = [m.facts.is_output for m in messages if m.kind == Kind.USER][1:]
    return bool(later) and 2 * sum(later) >= len(later)


def _times_first_sent(calls: Sequence[StoredCall]) -> dict[int, float]:
    """Maps each message's position to the time of the first call that sent it."""
    times: dict[int, float] = {}
    timed_up_to: dict[int, int] = {}  # By the start of a range.
    for call in calls:
        for start, stop in call.ranges:
            untimed = timed_up_to.get(start, start)
            for position in range(untimed, stop):
                times.setdefault(position, call.time or 0)
            timed_up_to[start] = max(stop, untimed)
    return times
