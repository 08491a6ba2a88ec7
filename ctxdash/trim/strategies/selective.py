"""`selective`: the task, pinned facts, recent turns, and the older turns that the question needs."""

from bisect import bisect_left
from itertools import groupby

from ctxdash.facts import Rank
from ctxdash.trim.caps import Caps, drop_steps
from ctxdash.trim.pinning import retire
from ctxdash.trim.pins import Pins
from ctxdash.trim.plan import ACKNOWLEDGEMENT_TOKENS, HEADING_TOKENS, Plan, Reason, Request
from ctxdash.trim.policy import Policy
from ctxdash.trim.state import Fold, State, Summary

_USUAL_TOP_K = 3
_VITAL_PINS_SHARE = 0.25  # Of the room under a cap. Relevant turns come next, other pins last.


def plan_selective(request: Request, policy: Policy, caps: Caps, state: State, fold: Fold) -> Plan:
    return _Selecting(request, policy, caps).plan(state)


class _Selecting:
    def __init__(self, request: Request, policy: Policy, caps: Caps) -> None:
        self.request, self.policy, self.caps = request, policy, caps
        self.outline, self.turn = request.outline, request.turn
        self.oldest = self._oldest_allowed()
        self.recent = max(self.oldest, self.turn - policy.max_turns)

    def plan(self, state: State) -> Plan:
        state = self._pinned(self._with_task(state), self.recent)
        self.task = self.outline.turn_starts[state.task_turn]
        everything = self._plan(state, set(range(self.oldest, self.recent)), state.pins)
        if self.recent - self.oldest <= self._top_k() and not self.caps.broken_by(everything):
            return everything
        bare = self._shorten_recent(state)
        pins = self._pinned(state, self.recent).pins
        if self.caps.broken_by(bare):
            drop_steps(bare, self.caps, self.request.opening + 1, self.request.end)
            dropped = (
                at
                for cut in bare.cuts
                if cut.start > self.request.opening
                for at in range(cut.start, cut.stop)
            )
            pins = retire(pins, self.outline, dropped, self.task, self.policy.pin_max_tokens)
        frame = (HEADING_TOKENS, 1) if bare.notes else (0, 0)
        tokens = self.caps.tokens - bare.tokens + frame[0] - HEADING_TOKENS - ACKNOWLEDGEMENT_TOKENS
        messages = self.caps.messages - bare.message_count + frame[1] - 2
        if not bare.notes and (tokens <= 0 or messages < 0):
            return bare
        vital = pins.within(_vital_room(tokens), Rank.VITAL)
        chosen, spent = self._choose(pins, tokens - vital.tokens, messages)
        plan = self._plan(state, chosen, pins.outside(chosen).within(tokens - spent))
        for cut in bare.cuts:
            if cut.start > self.request.opening:
                plan.drop(cut.start, cut.stop, cut.reason)
        return plan

    def _oldest_allowed(self) -> int:
        times, minutes = self.request.turn_times, self.policy.max_age_minutes
        if minutes is None or len(times) <= self.turn:
            return 0
        return bisect_left(times, times[self.turn] - 60 * minutes, hi=self.turn)

    def _top_k(self) -> int:
        if self.policy.top_k is not None:
            return self.policy.top_k
        return self.turn if self.policy.max_input_tokens else _USUAL_TOP_K

    def _with_task(self, state: State) -> State:
        if not self.request.task_finished or state.task_turn == self.turn:
            return state
        old, new = self.outline.turn_starts[state.task_turn], self.request.opening
        skipped = [old] if state.task_turn < state.folded_turns else []
        pins = retire(state.pins, self.outline, skipped, new, self.policy.pin_max_tokens)
        return state.cut(self.outline, self.turn, new, pins=pins, task_turn=self.turn)

    def _pinned(self, state: State, turns: int) -> State:
        if turns <= state.folded_turns:
            return state
        outline = self.outline
        start, stop = outline.turn_start(state.folded_turns), outline.turn_start(turns)
        task = outline.turn_starts[state.task_turn]
        pins = retire(state.pins, outline, range(start, stop), task, self.policy.pin_max_tokens)
        return state.cut(outline, self.turn, stop, pins=pins, folded_turns=turns)

    def _shorten_recent(self, state: State) -> Plan:
        """Gives up the oldest recent turns until the vital pins have their room."""
        while True:
            bare = self._plan(state, set(), Pins())
            whole_room = self.caps.tokens - bare.tokens + self._tokens(self.recent, self.turn)
            pins = self._pinned(state, self.recent).pins.within(_vital_room(whole_room), Rank.VITAL)
            needed = pins.tokens + ACKNOWLEDGEMENT_TOKENS if pins.lines else 0
            is_over = self.caps.broken_by(bare) or bare.tokens + needed > self.caps.tokens
            if not is_over or self.recent == self.turn:
                return bare
            self.recent += 1

    def _tokens(self, first_turn: int, stop_turn: int) -> int:
        return self.outline.history_tokens(*map(self.outline.turn_start, (first_turn, stop_turn)))

    def _choose(self, pins: Pins, tokens: int, messages: int) -> tuple[set[int], int]:
        """The most relevant turns that fit, and their tokens."""
        outline, chosen, spent = self.outline, set[int](), 0
        scores = outline.index.scores(self.turn)
        stale = {key for key, _ in pins.retracted}
        top_k, fills_the_cap = self._top_k(), self.policy.max_input_tokens and not self.policy.top_k
        for turn in sorted(range(self.oldest, self.recent), key=lambda t: (-scores[t], -t)):
            if len(chosen) >= top_k or not (scores[turn] > 0 or fills_the_cap):
                break
            start, stop = outline.turn_start(turn), outline.turn_start(turn + 1)
            size, count = outline.history_tokens(start, stop), outline.history_count(start, stop)
            if start <= self.task < stop:
                size, count = size - outline.messages[self.task].tokens, count - 1
            if spent + size > tokens or count > messages or self._is_outdated(start, stop, stale):
                continue
            chosen.add(turn)
            spent, messages = spent + size, messages - count
        return chosen, spent

    def _is_outdated(self, start: int, stop: int, stale: set[str]) -> bool:
        """It would bring back a value that the user has corrected since."""
        facts = [self.outline.facts_at(at) for at in range(start, stop)] if stale else []
        corrected_here = {key for each in facts for key in each.retracts}
        return any(not (stale - corrected_here).isdisjoint(each.kinds) for each in facts)

    def _plan(self, state: State, chosen: set[int], pins: Pins) -> Plan:
        plan, outline = Plan(self.request, state), self.outline

        def reason(turn: int) -> Reason | None:
            if turn < self.oldest:
                return Reason.AGE
            return None if turn in chosen else Reason.IRRELEVANT

        for why, group in groupby(range(self.recent), reason):
            if why:
                turns = list(group)
                start, stop = outline.turn_start(turns[0]), outline.turn_start(turns[-1] + 1)
                plan.drop_around(self.task, start, stop, why)
        is_lone = state.task_turn < self.recent and state.task_turn not in chosen
        pins = pins.outside(chosen)
        plan.add_notes(pins, Summary(), self.task if is_lone else None)
        return plan


def _vital_room(tokens: int) -> int:
    """A share of the room, but enough for a few pins even under a tight cap."""
    return min(tokens, max(100, int(tokens * _VITAL_PINS_SHARE)))
