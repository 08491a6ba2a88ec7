"""Chooses the pieces of old steps that an agent is likely to quote, edit or run again.

A piece's worth is about one over the steps since it mattered: since it appeared, and since the
agent last named its file.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctxdash.prompts.messages import Kind
from ctxdash.trim.agent.pieces import Piece
from ctxdash.trim.outline import Outline

_HEAD_START = 2  # Steps added to each age, so that the newest piece isn't worth everything.
_FILE_WEIGHT = 0.75  # The share of a piece's age that is its file's, and not its own.
_OWN_CODE = 3  # An agent copies what it wrote more often than what it read.
_NO_FILE = 0.05  # Output of a command that names no file: a listing, a search, a test run.
_PROSE = 0.1  # Beside code.
_OPEN_FAILURE = 1
_LARGE_OUTPUT = 1000  # Tokens. In a larger one, each piece is the less likely to be needed.


class Candidate(NamedTuple):
    worth: float
    at: int  # The position of its message.
    piece: Piece


class _Step(NamedTuple):
    age: int  # In steps, from 0 for the latest.
    file_age: int | None  # Since one of its files was last named. None if it names none.
    was_repeated: bool  # The same action was taken again later.


def rank_pieces(
    outline: Outline, old: Sequence[int], recent: Sequence[int], end: int
) -> list[Candidate]:
    """Ranks the pieces of the messages at `old`, the worthiest first.

    A line counts only in its newest copy. The messages at `recent` are sent whole, and the
    request stops at position `end`.
    """
    seen = {
        line for at in recent for piece in outline.pieces_at(at).pieces for line in piece.code_lines
    }
    steps = _describe_steps(outline, old, recent, end)
    candidates: list[Candidate] = []
    for at in reversed(old):
        step = steps.get(outline.step_start(at))
        if step is not None:
            candidates += _candidates(outline, at, step, seen)
    return sorted(candidates, key=lambda candidate: -candidate.worth)


def _describe_steps(
    outline: Outline, old: Sequence[int], recent: Sequence[int], end: int
) -> dict[int, _Step]:
    """Describes each step that those messages belong to, by its position."""
    latest = outline.steps_before(end)
    starts = {outline.step_start(at) for at in (*old, *recent)} - {-1}
    file_ages: dict[str, int] = {}
    later_actions = set()
    steps = {}
    for start in sorted(starts, reverse=True):
        age = latest - outline.steps_before(start + 1)
        did = outline.pieces_at(start)
        file_age = min((file_ages.setdefault(name, age) for name in did.files), default=None)
        steps[start] = _Step(age, file_age, did.action in later_actions)
        later_actions.add(did.action)
    return steps


def _candidates(outline: Outline, at: int, step: _Step, seen: set[str]) -> Iterator[Candidate]:
    """Values one message's pieces, and adds their lines to `seen`."""
    message = outline.messages[at]
    age = step.age + _HEAD_START
    file_age = age if step.file_age is None else step.file_age + _HEAD_START
    worth = 1 / (age ** (1 - _FILE_WEIGHT) * file_age**_FILE_WEIGHT)
    worth *= min(1, _LARGE_OUTPUT / message.tokens)
    if message.kind == Kind.ASSISTANT:
        worth *= _OWN_CODE
    elif step.file_age is None:
        worth *= _NO_FILE

    pieces = outline.pieces_at(at).pieces
    failure = None if step.was_repeated else _last_failure(pieces)
    for piece in pieces:
        if piece.is_words:
            yield Candidate(math.inf, at, piece)
            continue
        new_share = 1.0
        if piece.code_lines:
            new_lines = sum(1 for line in piece.code_lines if line not in seen)
            new_share = new_lines / len(piece.code_lines)
        elif step.was_repeated:
            new_share = 0
        its_worth = worth * new_share * max(_PROSE, piece.code_percent / 100)
        if piece is failure:
            its_worth = max(its_worth, _OPEN_FAILURE / age)
        if its_worth:
            seen.update(piece.code_lines)
            yield Candidate(its_worth, at, piece)


def _last_failure(pieces: Sequence[Piece]) -> Piece | None:
    return next((piece for piece in reversed(pieces) if piece.shows_failure), None)
