"""Facts, the lines that pin them, and the form in which both are stored."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from ctxdash.lib.i18n import gettext_noop


class FactKind(StrEnum):
    ID = gettext_noop("id")
    AMOUNT = gettext_noop("amount")
    DATE = gettext_noop("date")
    NAME = gettext_noop("name")
    PATH = gettext_noop("path")
    CODE = gettext_noop("code")
    VALUE = gettext_noop("value")
    STATEMENT = gettext_noop("statement")


class Rank(IntEnum):
    """How much a note matters. When pins must give way, the highest number goes first."""

    VITAL = 0  # The user's IDs and firm constraints, and the admin's patterns.
    STATED = 1  # The user's other values and preferences.
    LEARNT = 2  # What a tool returned, or the assistant or the user merely said.
    USED = 3  # Code and paths that the assistant worked with.
    SEEN = 4  # Code and paths that only went by in some output.
    UNPINNED = 5  # Meaningless out of its place, as one price in a table is.


class Fact(NamedTuple):
    key: str  # The value in one spelling, or its keyed hash.
    kind: str
    tokens: int = 0  # What it adds to its note; nothing when the note's text quotes it.
    text: str = ""


class Note(NamedTuple):
    """One line of pins: a sentence that holds its facts, or a label that they follow.

    One with no facts is a heading, pinned only if a line after it is.
    """

    rank: int
    tokens: int
    facts: tuple[Fact, ...]
    text: str = ""


@dataclass(frozen=True)
class Facts:
    """The facts of one message."""

    notes: tuple[Note, ...] = ()
    retracts: tuple[str, ...] = ()  # Keys of earlier values that this message corrects.
    is_output: bool = False  # A program wrote it, though it may have the user's role.

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each fact's kind, by its key."""
        return {fact.key: fact.kind for note in self.notes for fact in note.facts}

    def dump(self, hashed: Callable[[str], str]) -> dict[str, Any]:
        """Writes the stored form: sizes and hashes, and no text."""
        notes = [
            [note.rank, note.tokens, [[hashed(f.key), f.kind, f.tokens] for f in note.facts]]
            for note in self.notes
        ]
        stored = {
            "notes": notes,
            "retracts": [*map(hashed, self.retracts)],
            "output": self.is_output,
        }
        return {name: value for name, value in stored.items() if value}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Facts":
        """Reads what `dump` wrote."""
        notes = tuple(
            Note(rank, tokens, tuple(Fact(*fact) for fact in facts))
            for rank, tokens, facts in stored.get("notes", ())
        )
        return cls(notes, tuple(stored.get("retracts", ())), stored.get("output", False))


NO_FACTS = Facts()
