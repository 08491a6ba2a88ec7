"""The one implementation of the strategies. The library applies a plan; replay prices it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from ctxdash.messages import MESSAGE_OVERHEAD, REQUEST_OVERHEAD
from ctxdash.trim.outline import Outline
from ctxdash.trim.policy import Policy
from ctxdash.trim.rolling import Fold, State, folded_end, roll

# The summary travels as a user message with a heading, and a short assistant reply.
SUMMARY_MESSAGES = 2
SUMMARY_FRAME_TOKENS = SUMMARY_MESSAGES * MESSAGE_OVERHEAD + 11


class Reason(StrEnum):
    WINDOW = "older than the last MAX_TURNS turns"
    SUMMARY = "folded into the summary"
    BUDGET = "past the budget % of the model's input limit"
    MAX_INPUT_TOKENS = "past the MAX_INPUT_TOKENS cap"
    MAX_MESSAGES = "past the MAX_MESSAGES cap"


class Cut(NamedTuple):
    """Messages from `start` up to `stop` are dropped, except for system messages."""

    start: int
    stop: int
    reason: Reason


class Request(NamedTuple):
    """The first `end` messages of an outline."""

    outline: Outline
    end: int
    tool_tokens: int = 0
    input_limit: int | None = None

    @property
    def tokens(self) -> int:
        return REQUEST_OVERHEAD + self.tool_tokens + self.outline.tokens_before[self.end]


@dataclass(slots=True)
class Plan:
    request: Request
    state: State
    tokens: int
    message_count: int
    cuts: list[Cut] = field(default_factory=list)
    summary_tokens: int = 0  # With its frame; 0 when no summary is sent.
    over_budget: bool = False
    notices: list[str] = field(default_factory=list)

    def drop(self, start: int, stop: int, reason: Reason) -> None:
        outline = self.request.outline
        start = max(start, outline.history_start)
        if stop > start and (count := outline.history_count(start, stop)):
            self.cuts.append(Cut(start, stop, reason))
            self.tokens -= outline.history_tokens(start, stop)
            self.message_count -= count

    def add_summary(self) -> None:
        self.summary_tokens = self.state.summary.tokens + SUMMARY_FRAME_TOKENS
        self.tokens += self.summary_tokens
        self.message_count += SUMMARY_MESSAGES

    def kept(self) -> Iterator[range]:
        """Stretches of the positions that are sent, in order. None is empty."""
        systems, at = self.request.outline.system_positions, 0
        for cut in self.cuts:
            if at < cut.start:
                yield range(at, cut.start)
            for system in systems[bisect_left(systems, cut.start) : bisect_left(systems, cut.stop)]:
                yield range(system, system + 1)
            at = cut.stop
        if at < self.request.end:
            yield range(at, self.request.end)


def make_plan(request: Request, policy: Policy, state: State, fold: Fold) -> Plan:
    outline, end = request.outline, request.end
    plan = Plan(request, state, request.tokens, end)
    if policy.strategy == "full":
        return plan
    earlier_turns = outline.turns_before(end) - 1
    first_turn = 0
    if policy.strategy == "window" and earlier_turns > policy.max_turns:
        first_turn = earlier_turns - policy.max_turns
        plan.drop(0, outline.turn_starts[first_turn], Reason.WINDOW)
    elif policy.strategy == "summary":
        plan.state, plan.notices = roll(outline, end, policy, state, fold)
        first_turn = plan.state.folded_turns
        plan.drop(0, folded_end(outline, plan.state), Reason.SUMMARY)
    _Fitting(plan, policy).fit(first_turn, earlier_turns)
    return plan


class _Fitting:
    """Drops the oldest turns, then the oldest steps, until a plan is within its caps."""

    def __init__(self, plan: Plan, policy: Policy) -> None:
        self.plan, self.outline = plan, plan.request.outline
        self.has_summary = policy.strategy == "summary" and plan.state.folded_turns > 0
        self.max_messages = policy.max_messages
        self.max_tokens, self.token_reason = policy.max_input_tokens, Reason.MAX_INPUT_TOKENS
        if policy.strategy == "budget" and plan.request.input_limit:
            budget = plan.request.input_limit * policy.budget_pct // 100
            if self.max_tokens is None or budget < self.max_tokens:
                self.max_tokens, self.token_reason = budget, Reason.BUDGET

    def fit(self, first_turn: int, current_turn: int) -> None:
        starts, end = self.outline.turn_starts, self.plan.request.end
        start = starts[first_turn] if first_turn else 0
        if self.has_summary:
            self._add_summary_if_it_fits(start, starts[current_turn])
        if not self._excess():
            return
        opening = starts[current_turn] if current_turn >= 0 else -1
        if current_turn >= 0:
            self._drop_turns(start, starts[first_turn : current_turn + 1])
        self._drop_until_it_fits(opening + 1, self.outline.steps_between(opening + 1, end))
        self.plan.over_budget = bool(self._excess())

    def _add_summary_if_it_fits(self, start: int, opening: int) -> None:
        last_step = self.outline.steps_between(opening, self.plan.request.end)[-1:]
        optional = [(start, opening), *((opening + 1, step) for step in last_step)]
        size = self.plan.state.summary.tokens + SUMMARY_FRAME_TOKENS
        if self._excess(*optional, tokens=size, messages=SUMMARY_MESSAGES):
            self.plan.notices.append("The summary was left out: it doesn't fit within the caps.")
        else:
            self.plan.add_summary()

    def _drop_turns(self, start: int, turn_starts: Sequence[int]) -> None:
        # "Yes, go ahead" means nothing alone, so a previous turn that is too long loses
        # its early steps instead of going whole.
        if len(turn_starts) > 1 and self.max_tokens is not None:
            previous, opening = turn_starts[-2:]
            steps = self.outline.steps_between(previous, opening)
            if steps and not self._excess((start, previous), (previous + 1, steps[-1])):
                self._drop_until_it_fits(start, turn_starts[:-1])
                self._drop_until_it_fits(previous + 1, steps)
                return
        self._drop_until_it_fits(start, turn_starts)

    def _drop_until_it_fits(self, start: int, stops: Sequence[int]) -> None:
        """Drops from `start` to the first of `stops` that is enough, or else to the last."""
        if stops and (reason := self._excess()):
            index = bisect_left(stops, True, key=lambda stop: not self._excess((start, stop)))
            if index:
                reason = self._excess((start, stops[index - 1])) or reason
            self.plan.drop(start, stops[min(index, len(stops) - 1)], reason)

    def _excess(
        self, *dropped: tuple[int, int], tokens: int = 0, messages: int = 0
    ) -> Reason | None:
        """The cap that the plan would break with these stretches dropped and this much added."""
        for start, stop in dropped:
            tokens -= self.outline.history_tokens(start, stop)
            messages -= self.outline.history_count(start, stop)
        if self.max_tokens is not None and self.plan.tokens + tokens > self.max_tokens:
            return self.token_reason
        if self.max_messages is not None and self.plan.message_count + messages > self.max_messages:
            return Reason.MAX_MESSAGES
        return None
