"""Finds a table's header, and which of its columns holds what."""

import csv
import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

_DATA = tomllib.loads((files("ctxdash.formats.tables") / "columns.toml").read_text("utf-8"))
COLUMNS: dict[str, list[str]] = _DATA["names"]  # Each of ours, with its usual names.
_LOOKALIKES: dict[str, str] = _DATA["lookalikes"]

NEEDED = ("input_tokens", "output_tokens")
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

_OFFSET = re.compile(r"\(?(?:UTC|GMT) ?([+-][\d:]{1,5})?\)?$")
_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    line: int  # From 1.
    delimiter: str
    names: list[str]
    places: dict[str, int]  # The index of each column that we read, by our name for it.

    @property
    def utc_offset(self) -> str:
        """The offset in a name like "Time (UTC+8)", ready to append to a time; or nothing."""
        for ours, index in self.places.items():
            if ours.startswith("time"):
                match = _OFFSET.search(self.names[index])
                if match and match[1]:
                    return f" UTC{match[1]}"
        return ""

    def has(self, normalised_name: str) -> bool:
        return normalised_name in map(_normalised, self.names)


class UnknownColumns(ValueError):
    """The user has to say which column holds what."""

    def __init__(self, message: str, header: Header) -> None:
        super().__init__(message)
        self.header = header


def find_header(lines: Sequence[str], chosen: Mapping[str, str]) -> Header:
    """Finds the line that names most columns, however many titles stand above it.

    `chosen` gives the file's name for some of our columns, or "" for one to leave out.
    """
    candidates = [Header(line=1, delimiter=",", names=[], places={})]
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = csv.reader(
                [line.strip("\r\n")[:100_000]], delimiter=delimiter, skipinitialspace=True
            )
            names = [cell.strip() for cell in next(cells, [])]
            candidates.append(Header(number, delimiter, names, _find_places(names, chosen)))
    # One known name is no better than none: a title may hold one.
    header = max(candidates, key=lambda each: (max(1, len(each.places)), _named_columns(each)))
    if _named_columns(header) < 2:
        raise UnknownColumns("neither JSON nor a table with a header", header._replace(names=[]))
    _check_none_is_missing(header, chosen)
    _check_for_lookalikes(header, chosen)
    _check_for_repeated_names(header)
    return header


def _named_columns(header: Header) -> int:
    return len([name for name in header.names if name])


def _check_none_is_missing(header: Header, chosen: Mapping[str, str]) -> None:
    listed = ", ".join(repr(name[:40]) for name in header.names[:30] if name)
    for ours, theirs in chosen.items():
        if theirs and ours not in header.places:
            raise UnknownColumns(f"no column is named {theirs!r}; there are {listed}", header)
    if missing := [name for name in NEEDED if name not in header.places]:
        raise UnknownColumns(f"no column for {' or '.join(missing)} among {listed}", header)


def _check_for_lookalikes(header: Header, chosen: Mapping[str, str]) -> None:
    """Refuses to pass over an unknown column that looks as if it would change the bill."""
    for ours, pattern in _LOOKALIKES.items():
        if ours in header.places or ours in chosen:
            continue
        for index, name in enumerate(header.names):
            if index not in header.places.values() and re.match(pattern, _normalised(name)):
                raise UnknownColumns(
                    f"{name!r} may hold {ours}; say which column does, or that none does", header
                )


def _check_for_repeated_names(header: Header) -> None:
    names = [_normalised(name) for name in header.names]
    for index in header.places.values():
        if names.count(names[index]) > 1:
            raise UnknownColumns(
                f"two columns are named {header.names[index]!r}; rename one", header
            )


def _find_places(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """Gives each of our columns an index: the one chosen, or else its best usual name's."""
    names = [_normalised(name) for name in names]
    places = {}
    for ours, theirs in chosen.items():
        if theirs and _normalised(theirs) in names:
            places[ours] = names.index(_normalised(theirs))
    for ours, usual_names in COLUMNS.items():
        if ours in chosen:
            continue
        for name in usual_names:
            if name in names and names.index(name) not in places.values():
                places[ours] = names.index(name)
                break
    return places


def _normalised(name: str) -> str:
    """Drops a name's case, spaces, punctuation and UTC offset. Some signs of a unit stay."""
    return re.sub(r"[^\w¥￥€£%]|_", "", _OFFSET.sub("", name).lower())
