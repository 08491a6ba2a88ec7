"""`layered`: the task, pinned facts, a hand-off summary and recent turns.

It cuts rarely and in large steps. Between cuts the prompt only grows, so the provider's
cache keeps working.
"""

from ctxdash.lib.i18n import gettext_noop
from ctxdash.trim.caps import NO_CAP, Caps
from ctxdash.trim.outline import between
from ctxdash.trim.pinning import retire
from ctxdash.trim.pins import Pins
from ctxdash.trim.plan import Plan, Reason, Request
from ctxdash.trim.policy import Policy
from ctxdash.trim.state import Fold, State, Summary, try_fold

# Shares of the room that a cap leaves after what is always sent.
_CLEARING_IS_ENOUGH = 0.75
_RECENT_AFTER_A_CUT = 0.4
_PINS_AFTER_A_CUT = 0.4


def plan_layered(request: Request, policy: Policy, caps: Caps, state: State, fold: Fold) -> Plan:
    is_finishing = request.task_finished and state.task_turn < request.turn
    if not is_finishing and request.turn - state.folded_turns <= policy.summary_at:
        plan = _plan(request, state, state.pins, state.summary)
        if not caps.broken_by(plan):
            return plan
    return _Cutting(request, policy, caps, state).plan(fold, is_finishing)


def fold_layered(request: Request, policy: Policy, caps: Caps, state: State, turns: int) -> State:
    return _Cutting(request, policy, caps, state).fold_and_clear(state, turns)


def _plan(request: Request, state: State, pins: Pins, summary: Summary) -> Plan:
    plan, outline = Plan(request, state), request.outline
    plan.stable_since = state.cut_turn
    if not state.horizon:
        return plan
    task, start = outline.turn_starts[state.task_turn], outline.turn_start(state.folded_turns)
    plan.drop_around(task, outline.history_start, start, Reason.PINNED)
    if state.steps_dropped:
        first_step = outline.turn_starts[state.folded_turns] + 1
        start = outline.position_after(state.steps_dropped)
        plan.drop(first_step, start, Reason.STEPS)
    if state.cleared:
        plan.clear(start, outline.position_after(state.cleared))
    plan.add_notes(pins, summary, task if state.task_turn < state.folded_turns else None)
    return plan


class _Cutting:
    def __init__(self, request: Request, policy: Policy, caps: Caps, state: State) -> None:
        self.request, self.policy, self.caps, self.saved = request, policy, caps, state
        self.outline, self.turn = request.outline, request.turn

    def plan(self, fold: Fold, is_finishing: bool) -> Plan:
        state = self.saved
        if is_finishing:
            state = self._fold(self._release_task(state), self.turn)
        elif self.turn - state.folded_turns > self.policy.summary_at:
            state = self.fold_and_clear(state, self.turn - self.policy.max_turns)
        state = self._within_caps(state)
        if state.folded_turns == self.saved.folded_turns:
            return self._squeezed(state)
        summarised, failure = try_fold(
            self.saved, self.outline, self.turn, state.folded_turns, state.pins, fold
        )
        if not failure:
            return self._squeezed(state._replace(summary=summarised.summary, failures=0))
        # The caps may still force a cut. It isn't saved, so the next try covers its turns.
        kept = self._release_task(summarised) if is_finishing else summarised
        plan = self._squeezed(self._within_caps(kept))
        plan.stable_since = plan.stable_since if plan.state is kept else self.turn
        plan.state, plan.notices = kept, (*plan.notices, failure)
        return plan

    def fold_and_clear(self, state: State, turns: int) -> State:
        """The cache is lost here anyway."""
        return self._clear(self._fold(state, turns), self.request.opening)

    def _within_caps(self, state: State) -> State:
        if not self.caps.broken_by(self._sized(state)):
            return state
        task = self.outline.turn_starts[state.task_turn]
        fixed_tokens = self.request.tokens - self.outline.history_tokens(0, self.request.end)
        fixed_count = self.request.end - self.outline.history_count(0, self.request.end)
        room = self.caps.tokens - fixed_tokens - self.outline.messages[task].tokens
        state = self._clear(state, self.request.last_step)  # The model has yet to read that one.
        cleared = self._sized(state)
        spare = (1 - _CLEARING_IS_ENOUGH) * room
        if (
            cleared.tokens + spare <= self.caps.tokens
            and cleared.message_count <= self.caps.messages
        ):
            return state
        recent = (_RECENT_AFTER_A_CUT * room, (self.caps.messages - fixed_count - 2) * 0.6)
        turns = range(max(state.folded_turns, self.turn - self.policy.max_turns), self.turn)
        folded = next(
            (t for t in turns if self._fits(state, self.outline.turn_start(t), *recent)), self.turn
        )
        state = self._fold(state, folded)
        steps = self.outline.steps_between(self.request.opening, self.request.end)
        if folded == self.turn and steps:
            state = self._drop_steps(
                state, next((s for s in steps if self._fits(state, s, *recent)), steps[-1])
            )
        if self.caps.tokens == NO_CAP:
            return state
        pins = state.pins.within(max(0, int(_PINS_AFTER_A_CUT * room)))
        return state if pins is state.pins else self._cut(state, 0, pins=pins)

    def _sized(self, state: State) -> Plan:
        """With the longest summary that a fold could bring."""
        will_fold = state.folded_turns > self.saved.folded_turns
        summary = Summary(tokens=self.policy.summary_max_tokens) if will_fold else state.summary
        return _plan(self.request, state, state.pins, summary)

    def _fits(self, state: State, start: int, tokens: float, messages: float) -> bool:
        outline, end = self.outline, self.request.end
        cleared = max(start, outline.position_after(state.cleared))
        saved = outline.clearable_before[cleared] - outline.clearable_before[start]
        size = outline.history_tokens(start, end) - saved
        return size <= tokens and outline.history_count(start, end) <= messages

    def _squeezed(self, state: State) -> Plan:
        """What one large message crowds out is left out of this call only."""
        plan = _plan(self.request, state, state.pins, state.summary)
        if not self.caps.broken_by(plan) or plan.notes is None:
            return plan
        room = self.caps.tokens - plan.tokens + state.pins.tokens + state.summary.tokens
        if not plan.notes.follows_task and plan.message_count > self.caps.messages:
            room = 0
        pins = state.pins.within(room)
        summary = state.summary if pins.tokens + state.summary.tokens <= room else Summary()
        plan = _plan(self.request, state, pins, summary)
        plan.notices, plan.stable_since = (
            (gettext_noop("Some notes were left out to fit the caps."),),
            self.turn,
        )
        return plan

    def _release_task(self, state: State) -> State:
        old = self.outline.turn_starts[state.task_turn]
        skipped = [old] if state.task_turn < state.folded_turns else []
        state = state._replace(task_turn=self.turn)
        return self._cut(state, self.request.opening, pins=self._pinning(state, skipped))

    def _fold(self, state: State, folded: int) -> State:
        if folded <= state.folded_turns:
            return state
        start, stop = self.outline.turn_start(state.folded_turns), self.outline.turn_start(folded)
        pins = self._pinning(state, range(start, stop))
        return self._cut(state, stop, pins=pins, folded_turns=folded, steps_dropped=0)

    def _clear(self, state: State, before: int) -> State:
        outline = self.outline
        start = max(outline.turn_start(state.folded_turns), outline.position_after(state.cleared))
        results = between(outline.bulky_results, start, before)
        if not results:
            return state
        stop = results[-1] + 1
        cleared = outline.history_count_before[stop]
        return self._cut(state, stop, pins=self._pinning(state, results), cleared=cleared)

    def _drop_steps(self, state: State, stop: int) -> State:
        start = max(self.request.opening + 1, self.outline.position_after(state.steps_dropped))
        if self.outline.history_count(start, max(start, stop)) == 0:
            return state
        dropped = self.outline.history_count_before[stop]
        pins = self._pinning(state, range(start, stop))
        return self._cut(state, stop, pins=pins, steps_dropped=dropped)

    def _pinning(self, state: State, positions: range | list[int]) -> Pins:
        task = self.outline.turn_starts[state.task_turn]
        return retire(state.pins, self.outline, positions, task, self.policy.pin_max_tokens)

    def _cut(self, state: State, reach: int, **changes: object) -> State:
        return state.cut(self.outline, self.turn, reach, **changes)
