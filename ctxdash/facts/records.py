"""The facts of JSON: a tool's arguments or its result."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ctxdash.facts import layout, notes
from ctxdash.facts.tables import Row, Table, flatten
from ctxdash.facts.types import FactKind, Note, Rank
from ctxdash.facts.values import Value, key_of, values_in_prose
from ctxdash.lib.data_files import load_toml, phrase_patterns
from ctxdash.prompts.messages import Kind

SHORT_RESULT = 1500  # Characters. Longer text is a document, and only its values are pinned.
_SHORT_FIELD = 60  # A longer string is text to search, not one value.
_FEW_NUMBERS = 3  # A table's column of more different ones isn't pinned.
_MANY_ROWS = 30  # A longer table is among the first pins to give way.
_BOOLEANS = ("true", "false")
# A number, or a time of day, with "+1" if it falls on the next day.
_NUMERIC = re.compile(r"-?[\d.]{1,9}|\d\d:\d\d(?::\d\d)?(?:\+\d)?")

_PATTERNS = phrase_patterns(load_toml(__file__))
_ID_FIELD = re.compile(_PATTERNS["id_fields"], re.IGNORECASE)
_STATUS_FIELD = re.compile(_PATTERNS["status_fields"], re.IGNORECASE)
_BOOKKEEPING_FIELD = re.compile(_PATTERNS["bookkeeping_fields"], re.IGNORECASE)


def parse(text: str) -> Any:
    """Parses a JSON object or array, or returns None. Numbers keep their spelling."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text, parse_float=str)
    except (ValueError, RecursionError):
        return None


def record_notes(record: Any, code_rank: Rank, tool: str = "") -> Iterator[Note]:
    """Yields the notes of parsed JSON. `tool` names the one whose result this is."""
    fields, tables = flatten(record)
    subject = tool
    if tool and (len(fields) > 1 or tables):
        subject = _subject(tool, fields)
        yield notes.quote(Rank.LEARNT, f"# {subject}", ())
    for table in tables:
        _move_constants(table, fields)
        _move_long_texts(table, fields)
    for field, texts in fields.items():
        yield from _long_text_notes(texts, code_rank)
        yield from _short_text_notes(field, texts, subject)
    for table in tables:
        # A record's own list would mislead with rows missing, unlike a search's hits.
        pin_every_row = bool(table.name) and code_rank == Rank.SEEN
        yield from _table_notes(table, pin_every_row=pin_every_row)


def _subject(tool: str, fields: Row) -> str:
    """Says what a result is about: its tool, and its first short value if that is an ID."""
    for texts in fields.values():
        if _is_short(texts[0]):
            first = _to_value(texts[0])
            return f"{tool} {first.text}" if first.kind == FactKind.ID else tool
    return tool


def _move_constants(table: Table, fields: Row) -> None:
    """Moves each column that is the same in every row to `fields`, to be pinned once."""
    for field, texts in list(table.rows[0].items()):
        if field in fields:
            continue
        if all(set(row.get(field, ())) == {texts[0]} for row in table.rows):
            fields[field] = texts[:1]
            for row in table.rows:
                del row[field]


def _move_long_texts(table: Table, fields: Row) -> None:
    """Moves the cells that are too long for a row's line to `fields`."""
    moved: Row = defaultdict(list)
    for row in table.rows:
        for field in list(row):
            if not all(map(_is_short, row[field])):
                moved[f"{table.name} {field}"] += row.pop(field)
    fields.update(moved)


def _long_text_notes(texts: list[str], code_rank: Rank) -> Iterator[Note]:
    for text in texts:
        if len(text) > SHORT_RESULT:
            yield from notes.data_notes(text, code_rank)
        elif not _is_short(text):
            prose, data = layout.split(text)
            yield from notes.reported_notes(prose, Kind.TOOL, code_rank)
            yield from notes.data_notes(data, code_rank)


def _short_text_notes(field: str, texts: list[str], subject: str) -> Iterator[Note]:
    short = list(filter(_is_short, texts))
    values = _to_values(short)
    is_status = len(short) == 1 and (short[0] in _BOOLEANS or _STATUS_FIELD.search(field))
    if subject and is_status:  # "shipped" may be known already, but not of this order.
        yield notes.statement(Rank.LEARNT, f"{field}: {short[0]}", values, about=subject)
    elif values:
        rank = Rank.UNPINNED if _is_unpinned(field, short) else Rank.LEARNT
        yield notes.listing(rank, field, values)


def _table_notes(table: Table, *, pin_every_row: bool) -> Iterator[Note]:
    """Yields a heading and a line a row: listing each column apart would pair values wrongly."""
    pinned_fields = []
    for field, texts in _columns(table).items():
        if not _is_unpinned(field, texts):
            pinned_fields.append(field)
        elif values := _to_values(texts):
            yield notes.listing(Rank.UNPINNED, field, values)
    rank = Rank.SEEN if len(table.rows) > _MANY_ROWS else Rank.LEARNT
    yield notes.quote(rank, _heading_line(table.name, pinned_fields), ())
    for row in table.rows:
        cells = [row.get(field, []) for field in pinned_fields]
        values = _to_values(chain.from_iterable(cells))
        if not values:
            continue
        if pin_every_row:
            yield notes.statement(rank, _row_line(cells), values)
        else:
            yield notes.quote(rank, _row_line(cells), values)


def _columns(table: Table) -> Row:
    columns: Row = defaultdict(list)
    for row in table.rows:
        for field, texts in row.items():
            columns[field] += texts
    return columns


def _heading_line(table_name: str, fields: list[str]) -> str:
    return f"{table_name} ({_join_cells(fields)}):".lstrip()


def _row_line(cells: list[list[str]]) -> str:
    """Writes a row with a dash for each empty cell, except at its end."""
    return _join_cells([" ".join(texts) or "-" for texts in cells]).rstrip(", -")


def _join_cells(cells: list[str]) -> str:
    """Joins with spaces, which cost fewer tokens, unless a cell has one in it."""
    separator = ", " if any(" " in cell for cell in cells) else " "
    return separator.join(cells)


def _is_unpinned(field: str, texts: list[str]) -> bool:
    """Tells whether a field is bookkeeping, or holds many numbers that aren't IDs."""
    if _BOOKKEEPING_FIELD.fullmatch(field):
        return True
    numbers = set(filter(_NUMERIC.fullmatch, texts))
    return len(numbers) > _FEW_NUMBERS and not _ID_FIELD.search(field)


def _is_short(text: str) -> bool:
    return len(text) <= _SHORT_FIELD and "\n" not in text


def _to_values(texts: Iterable[str]) -> list[Value]:
    """Makes a value of each text but booleans and single characters, which say nothing alone."""
    return [_to_value(text) for text in texts if len(text) > 1 and text not in _BOOLEANS]


def _to_value(text: str) -> Value:
    first = next(values_in_prose(text), None)
    kind = first.kind if first and first.text == text else FactKind.VALUE
    return Value(key_of(text, kind), kind, text)
