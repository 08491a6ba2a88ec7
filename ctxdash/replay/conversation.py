"""A conversation made ready for replay. All that no policy changes is worked out once, here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from ctxdash.facts import NO_FACTS, Facts
from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import Ranges
from ctxdash.providers.pricing import Tariff
from ctxdash.providers.usage import Usage
from ctxdash.replay.caching import CacheUse, cache_minimum
from ctxdash.replay.reused_facts import Need, holders_in, needs_of
from ctxdash.trim.outline import Outline
from ctxdash.trim.plan import Request
from ctxdash.trim.relevance import Vector


class StoredMessage(NamedTuple):
    kind: Kind
    tokens: int
    fingerprint: bytes
    facts: Facts = NO_FACTS
    is_signed: bool = False
    tool_names: str = ""
    chunks: Sequence[int] = ()
    text: str = ""
    vector: Vector | None = None


@dataclass(slots=True)
class StoredCall:
    ranges: Ranges
    usage: Usage
    cost: Decimal | None
    tariff: Tariff | None
    reply: int | None = None  # The position of its reply.
    tool_tokens: int = 0
    scale: float = 1.0  # Billed tokens for each estimated one.
    room: tuple[int | None, float] = (None, 1)  # The model's input limit, and its correction.
    toolset: Sequence[Sequence[Any]] = ()  # Each tool's name and tokens.
    model: str = ""
    name: str = ""
    turn: int = 0
    time: float | None = None
    is_counted: bool = True  # If not, it is played only for the state that it leaves.
    usage_is_estimated: bool = False
    summary_tariff: Tariff | None = None
    cut_tokens: int = 0  # Our estimates of what a live policy took out, and of what it sent.
    sent_tokens: int = 0
    as_billed: "StoredCall | None" = None  # Set on what stands in for a call that was trimmed.


@dataclass(slots=True)
class Step:
    call: StoredCall
    number: int  # From 1, among the conversation's billed calls.
    request: Request
    base: int | None  # The index of the step that it follows on from.
    cache: CacheUse
    needs: list[Need]
    listed: float  # What its tariff asks for the logged usage; 0 without one.
    cost_a_token: float  # Of input, on average, as it was billed.
    markup: float  # Of the bill over that, so that a reseller's margin carries over.


class Trace:
    def __init__(
        self,
        messages: Sequence[StoredMessage],
        calls: Sequence[StoredCall],
        *,
        key: int = 0,
        name: str = "",
        has_text: bool = False,
    ) -> None:
        """`messages` are the conversation's, by position; `calls` are in the order they were made."""
        self.key, self.name, self.has_text, self.messages = key, name, has_text, messages
        self.is_agent = _is_agent(messages, calls)
        self.is_dated = all(call.time is not None for call in calls)
        self.has_vectors = has_text and all(m.vector for m in messages if m.kind != Kind.SYSTEM)
        self.rooms = {call.room for call in calls}
        self.steps: list[Step] = []
        self._by_reply: dict[int | None, int] = {}
        minimum = cache_minimum(call.usage for call in calls)
        cache_share = _cache_share(calls, minimum)
        for call, (request, holders) in zip(calls, self._requests(messages, calls), strict=True):
            base = self._base(call, request)
            if call.cut_tokens and request.tokens != call.sent_tokens:
                earlier = None if base is None else self.steps[base].call.usage
                call = _untrimmed(call, request, earlier, cache_share, minimum)
            reply = messages[call.reply].facts if call.reply is not None else NO_FACTS
            self._by_reply[call.reply] = len(self.steps)
            self.steps.append(
                self._step(call, request, base, needs_of(reply, holders, request), minimum)
            )

    def _requests(
        self, messages: Sequence[StoredMessage], calls: Sequence[StoredCall]
    ) -> list[tuple[Request, dict[str, list[int]]]]:
        """Working backward lets all the calls along one history share its longest outline."""
        first_sent = _first_sent(calls) if self.is_dated else defaultdict(float)
        requests = []
        outlined: ranges.Ranges | None = None
        for call in reversed(calls):
            length = ranges.length_of(call.ranges)
            if outlined is None or ranges.common_prefix(call.ranges, outlined) < length:
                outlined, positions = call.ranges, list(ranges.positions_of(call.ranges))
                outline = self._outline([messages[position] for position in positions])
                holders = holders_in(outline)
                times = _ascending([first_sent[positions[at]] for at in outline.turn_starts])
            request = Request.of(outline, length, call.tool_tokens)
            request.turn_times = times
            requests.append((request, holders))
        return requests[::-1]

    def _outline(self, messages: list[StoredMessage]) -> Outline:
        def vectors_of(positions: list[int]) -> list[Vector] | None:
            return [messages[at].vector or () for at in positions] if self.has_vectors else None

        return Outline(messages, lambda at: messages[at].facts, vectors_of)

    def _base(self, call: StoredCall, request: Request) -> int | None:
        """The call before, unless calls interleave and the one that it answers shares more."""
        if not self.steps:
            return None
        options = [len(self.steps) - 1]
        for last_reply in request.outline.steps_between(0, request.end)[-1:]:
            position = ranges.first(call.ranges, last_reply + 1)[-1][1] - 1
            options.append(self._by_reply.get(position, options[0]))
        return max(
            options, key=lambda at: ranges.common_prefix(call.ranges, self.steps[at].call.ranges)
        )

    def _step(
        self, call: StoredCall, request: Request, base: int | None, needs: list[Need], minimum: int
    ) -> Step:
        earlier = None if base is None else self.steps[base].call
        shared: int | None = min(request.outline.history_start, request.end)
        if earlier:
            is_alike = (earlier.tool_tokens, earlier.model) == (call.tool_tokens, call.model)
            shared = ranges.common_prefix(call.ranges, earlier.ranges) if is_alike else None
        cache = CacheUse(call.usage, (earlier or call).usage, request, call.scale, shared, minimum)
        listed = listed_input = markup = 0.0
        if call.tariff and call.cost is not None:
            listed = float(call.tariff.cost(call.usage))
            listed_input = float(call.tariff.input_cost(call.usage, 0, call.usage.input_tokens))
            markup = float(call.cost) / listed if listed else 0.0
        cost_a_token = listed_input * markup / (call.usage.input_tokens or 1)
        number = len(self.steps) + 1
        return Step(call, number, request, base, cache, needs, listed, cost_a_token, markup)


def _cache_share(calls: Sequence[StoredCall], minimum: int) -> float:
    """How much of the prompt before it the cache served, on the calls that made no new cut."""
    pairs = [
        (call.usage.cache_read_tokens, earlier.usage.input_tokens)
        for earlier, call in pairwise(calls)
        if call.cut_tokens == earlier.cut_tokens and earlier.usage.input_tokens >= minimum
    ]
    if pairs:
        return min(1, sum(read for read, _ in pairs) / sum(offered for _, offered in pairs))
    return float(any(c.usage.cache_read_tokens or c.usage.cache_write_tokens for c in calls))


def _untrimmed(
    call: StoredCall, request: Request, earlier: Usage | None, cache_share: float, minimum: int
) -> StoredCall:
    """The call as it would have been with its full history, which every policy is set against."""
    billed = call.usage
    tokens = max(1, billed.input_tokens + round((request.tokens - call.sent_tokens) * call.scale))
    offered = min(tokens, earlier.input_tokens) if earlier else 0
    read = round(cache_share * offered) if offered >= minimum else 0
    written = tokens - read if billed.cache_write_tokens else 0
    for_an_hour = written * billed.cache_write_1h_tokens // (billed.cache_write_tokens or 1)
    usage = Usage(tokens, billed.output_tokens, read, written, for_an_hour, billed.reasoning_tokens)
    cost = call.cost
    if cost and call.tariff and (listed := call.tariff.cost(billed)):
        cost = cost * call.tariff.cost(usage) / listed
    return replace(call, usage=usage, cost=cost, as_billed=call)


def _is_agent(messages: Sequence[StoredMessage], calls: Sequence[StoredCall]) -> bool:
    """It has tools, or a program writes half of its later user messages."""
    if any(call.tool_tokens for call in calls) or any(m.kind == Kind.TOOL for m in messages):
        return True
    later = [m.facts.is_output for m in messages if m.kind == Kind.USER][1:]
    return bool(later) and 2 * sum(later) >= len(later)


def _first_sent(calls: Sequence[StoredCall]) -> dict[int, float]:
    times: dict[int, float] = {}
    covered: dict[int, int] = {}  # How far the ranges that start at a position have been timed.
    for call in calls:
        for start, stop in call.ranges:
            for position in range(covered.get(start, start), stop):
                times.setdefault(position, call.time or 0)
            covered[start] = max(stop, covered.get(start, start))
    return times


def _ascending(times: list[float]) -> list[float]:
    for at in reversed(range(len(times) - 1)):
        times[at] = min(times[at], times[at + 1])
    return times
