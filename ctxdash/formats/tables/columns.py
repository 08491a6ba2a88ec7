"""Finds a table's header, and which of its columns holds what."""

import csv
import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

_DATA = tomllib.loads((files("ctxdash.formats.tables") / "columns.toml").read_text("utf-8"))
COLUMNS: dict[str, list[str]] = _DATA["names"]  # Each of ours, with its usual names.
LOOKALIKES: dict[str, str] = _DATA["lookalikes"]

NEEDED = ("input_tokens", "output_tokens")
HINTS = ("total_tokens",)  # They only help to read the others, so a fault in one is passed over.
# The columns that a user is offered to choose by hand.
MAPPABLE = (
    *NEEDED,
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "timestamp",
    "model",
    "cost_usd",
    "id",
    "conversation_id",
    "user",
)

_OFFSET = re.compile(r"[(\[]?(?:UTC|GMT) ?([+-](?:1[0-4]|0?\d)(?::?[0-5]\d)?)?[)\]]?$")
_NUMBER = re.compile(r"[$-]?\d[\d.,]*")
_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    line: int  # From 1.
    delimiter: str
    names: list[str]
    places: dict[str, int]  # The index of each column that we read, by our name for it.
    units: tuple[str, ...] = ()  # The row of units under it, if there is one.

    @property
    def time_zone(self) -> str:
        """The zone that a name like "Time (UTC+8)", or its unit, gives; or nothing."""
        for ours, index in self.places.items():
            if ours.startswith("time"):
                for text in (self.names[index], *self.units[index : index + 1]):
                    match = _OFFSET.search(text)
                    if match and match[1]:
                        return f"UTC{match[1]}"
        return ""

    @property
    def unused(self) -> list[int]:
        """The indexes of the columns that we don't read."""
        return [index for index in range(len(self.names)) if index not in self.places.values()]

    def label(self, index: int) -> str:
        """Gives a column's name, by which it can be chosen even if the file gives it none."""
        return _label(self.names, index)

    def pick(self, cells: Sequence[str]) -> dict[str, str]:
        """Gives a row's cells by our names for the columns. Those that it lacks are empty."""
        return {
            ours: cells[index] if index < len(cells) else "" for ours, index in self.places.items()
        }

    def has(self, normalised_name: str) -> bool:
        return normalised_name in map(normalised, self.names)


class UnknownColumns(ValueError):
    """The user has to say which column holds what."""

    def __init__(
        self, message: str, header: Header, suggestions: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.header = header
        self.line = header.line
        self.suggestions = suggestions or {}  # By our name, the column which may hold it.


class UnknownDateOrder(UnknownColumns):
    """The user has to say whether the table's dates have the day or the month first."""

    def __init__(self, message: str, header: Header, line: int) -> None:
        super().__init__(message, header)
        self.line = line


def find_header(lines: Sequence[str], chosen: Mapping[str, str]) -> Header:
    """Finds the line that names most columns, however many titles stand above it.

    `chosen` gives the file's name for some of our columns, or "" for one to leave out. If no line
    can be a header, the one returned has no names.
    """
    best = Header(line=1, delimiter=",", names=[], places={})
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            text = line.strip("\r\n").removeprefix("\ufeff")[:100_000]
            cells = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
            names = [cell.strip() for cell in next(cells, [])]
            candidate = Header(number, delimiter, names, _find_places(names, chosen))
            if _named_columns(candidate) >= 2 and _rank(candidate) > _rank(best):
                best = candidate
    return best


def _rank(header: Header) -> tuple[int, bool, int]:
    """Ranks a line as a header. A row of data may fill more cells, but some are numbers."""
    has_only_words = bool(header.names) and not any(map(_NUMBER.fullmatch, header.names))
    known = len([index for index in header.places.values() if header.names[index]])
    # One known name is no better than none: a title may hold one.
    return max(1, known), has_only_words, _named_columns(header)


def _named_columns(header: Header) -> int:
    return len([name for name in header.names if name])


def _label(names: list[str], index: int) -> str:
    return names[index] or f"#{index + 1}"


def _find_places(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """Gives each of our columns an index: the one chosen, or else its best usual name's."""
    names = [normalised(_label(names, index)) for index in range(len(names))]
    places = {}
    for ours, theirs in chosen.items():
        if theirs and normalised(theirs) in names:
            places[ours] = names.index(normalised(theirs))
    for ours, usual_names in COLUMNS.items():
        if ours in chosen:
            continue
        for name in usual_names:
            if name in names and names.index(name) not in places.values():
                places[ours] = names.index(name)
                break
    return places


def normalised(name: str) -> str:
    """Drops a name's case, spaces, punctuation and UTC offset. Some signs of a unit stay."""
    return re.sub(r"[^\w¥￥€£%]|_", "", _OFFSET.sub("", name).lower())
