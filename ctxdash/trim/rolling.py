"""The rolling summary: when it folds, and what is remembered between calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ctxdash.trim.outline import Outline
from ctxdash.trim.policy import Policy

_LONGEST_PAUSE_TURNS = 8


@dataclass(frozen=True, slots=True)
class Summary:
    text: str = ""  # Empty in a replay, which knows only sizes.
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class State:
    summary: Summary = Summary()
    folded_turns: int = 0
    digest: str = ""  # Of the history that the summary stands for.
    failures: int = 0
    failed_at_turn: int = 0


class SummaryFailed(Exception):
    """Its message completes the sentence "The summary failed: ..."."""


# Given the previous summary and the positions of the newly folded messages.
Fold = Callable[[Summary, int, int], Summary]


def roll(
    outline: Outline, end: int, policy: Policy, state: State, fold: Fold
) -> tuple[State, list[str]]:
    """The state for the request `outline[:end]`, and notices about how it came to be."""
    notices = []
    earlier_turns = outline.turns_before(end) - 1
    if not _still_holds(state, outline, earlier_turns):
        state = State()
        notices.append("The history was edited, so the saved summary was discarded.")
    if earlier_turns - state.folded_turns <= policy.summary_at:
        return state, notices
    if (wait := _turns_to_wait(state, earlier_turns)) > 0:
        return state, [*notices, f"The summary failed earlier; next try in {wait} turn(s)."]
    folded_turns = earlier_turns - policy.max_turns
    stop = outline.turn_starts[folded_turns]
    try:
        summary = fold(state.summary, folded_end(outline, state), stop)
    except SummaryFailed as error:
        failed = replace(state, failures=state.failures + 1, failed_at_turn=earlier_turns)
        return failed, [*notices, f"The summary failed: {error}. Its turns stay in the history."]
    return State(summary, folded_turns, outline.history_digest(stop)), notices


def folded_end(outline: Outline, state: State) -> int:
    return outline.turn_starts[state.folded_turns] if state.folded_turns else 0


def _still_holds(state: State, outline: Outline, earlier_turns: int) -> bool:
    if not state.folded_turns:
        return True
    return state.folded_turns <= earlier_turns and state.digest == outline.history_digest(
        folded_end(outline, state)
    )


def _turns_to_wait(state: State, earlier_turns: int) -> int:
    if not state.failures or earlier_turns < state.failed_at_turn:
        return 0
    pause = min(1 << min(state.failures - 1, 16), _LONGEST_PAUSE_TURNS)
    return state.failed_at_turn + pause - earlier_turns
