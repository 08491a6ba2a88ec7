"""Facts that are carried along after their messages are gone."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ctxdash.facts import Facts, Note, Rank

_CORRECTED = "[corrected]"
_CORRECTED_TOKENS = 4


class Line(NamedTuple):
    rank: int
    tokens: int
    turn: int
    values: dict[str, str]  # As written, by key. Like the text, empty in a replay.
    text: str


class Pins(NamedTuple):
    """The pinned lines. New ones go at the end, so that the provider's cache keeps the old."""

    lines: tuple[Line, ...] = ()
    tokens: int = 0
    keys: frozenset[str] = frozenset()
    retracted: tuple[tuple[str, str], ...] = ()  # Key, and as written.

    @classmethod
    def of(cls, lines: Sequence[Line], retracted: Iterable[tuple[str, str]]) -> "Pins":
        keys = frozenset().union(*(line.values for line in lines))
        return cls(tuple(lines), sum(line.tokens for line in lines), keys, tuple(retracted))

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)

    def add(self, dropped: Iterable[tuple[int, Facts]], elsewhere: Collection[str] = ()) -> "Pins":
        """Pins the facts of dropped messages, each given with its turn, and applies their corrections.

        Keys that are `elsewhere` in the prompt need no pin.
        """
        pins = self
        retracted = dict(self.retracted)
        known = {*self.keys, *elsewhere, *retracted}
        added: list[Line] = []
        for turn, facts in dropped:
            for key in facts.retracts:
                lines = [*pins.lines, *added]
                retracted[key] = next(
                    (line.values[key] for line in lines if key in line.values), ""
                )
                pins = Pins.of([_without(line, key) for line in lines], ())
                added = []
                known.add(key)
            if not known.issuperset(facts.kinds):
                # A finished task is pinned after turns that came later.
                is_late = bool(pins.lines) and pins.lines[-1].turn > turn
                added += _new_lines(facts, turn, known, retracted, is_late)
        new = Pins.of(added, ())
        return Pins(
            pins.lines + new.lines,
            pins.tokens + new.tokens,
            pins.keys | new.keys,
            tuple(retracted.items()),
        )

    def within(self, tokens: int, lowest: Rank = Rank.SEEN) -> "Pins":
        """Keeps the most important lines that fit, and of equal ones the newest."""
        if self.tokens <= tokens and lowest == Rank.SEEN:
            return self
        chosen = []
        for at in sorted(range(len(self.lines)), key=lambda at: (self.lines[at].rank, -at)):
            if self.lines[at].tokens <= tokens and self.lines[at].rank <= lowest:
                chosen.append(at)
                tokens -= self.lines[at].tokens
        lines = [self.lines[at] for at in sorted(chosen)]
        # A heading is no use once its lines are gone.
        turns = {line.turn for line in lines if line.values}
        lines = [line for line in lines if line.turn in turns]
        return Pins.of(lines, self.retracted)

    def outside(self, turns: Collection[int]) -> "Pins":
        """Keeps the lines that come from none of `turns`."""
        lines = [line for line in self.lines if line.turn not in turns]
        return self if len(lines) == len(self.lines) else Pins.of(lines, self.retracted)

    def mask(self, text: str) -> str:
        """Blanks out of `text` the values that the user has corrected."""
        for _, value in self.retracted:
            text = _masked(text, value)
        return text


def _new_lines(
    facts: Facts, turn: int, known: set[str], retracted: dict[str, str], is_late: bool
) -> Iterator[Line]:
    """Makes the lines for one message's facts that aren't yet `known`, and adds their keys to it.

    A value that the user returns to is taken out of `retracted`.
    """
    headings: list[Line] = []
    is_first = True
    for note in facts.notes:
        if not note.facts:
            # A result's heading comes first and waits; a table's gives way to the next table's.
            headings = headings[:1] if is_first else []
            headings.append(Line(note.rank, note.tokens, turn, {}, note.text))
        elif note.rank != Rank.UNPINNED and (line := _line(note, turn, known)):
            for key in retracted.keys() & line.values.keys():
                if note.rank > Rank.STATED or is_late:
                    line = _without(line, key)
                elif key not in facts.retracts:
                    del retracted[key]
            known.update(line.values)
            yield from (*headings, line)
            headings = []
            is_first = False


def _line(note: Note, turn: int, known: set[str]) -> Line | None:
    new = [fact for fact in note.facts if fact.key not in known]
    if not new:
        return None
    if not new[0].tokens:  # A quotation holds all its facts, new or not.
        return Line(note.rank, note.tokens, turn, {f.key: f.text for f in note.facts}, note.text)
    values = {fact.key: fact.text for fact in new}
    tokens = note.tokens + sum(fact.tokens for fact in new)
    return Line(note.rank, tokens, turn, values, " ".join([note.text, *values.values()]))


def _without(line: Line, key: str) -> Line:
    if key not in line.values:
        return line
    values = {other: text for other, text in line.values.items() if other != key}
    text = _masked(line.text, line.values[key])
    return line._replace(tokens=line.tokens + _CORRECTED_TOKENS, values=values, text=text)


def _masked(text: str, value: str) -> str:
    whole_value = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9]|[.,]\d)"
    return re.sub(whole_value, _CORRECTED, text) if value else text
