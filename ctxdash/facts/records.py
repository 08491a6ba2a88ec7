"""The facts of JSON: a tool's arguments or its result."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ctxdash.facts import layout, notes
from ctxdash.facts.types import FactKind, Note, Rank
from ctxdash.facts.values import Value, key_of, values_in_prose
from ctxdash.lib.db_text import storable
from ctxdash.prompts.messages import Kind

SHORT_RESULT = 1500  # Characters. Longer text is a document, and only its values are pinned.
_SHORT_FIELD = 60  # A longer string is text to search, not one value.
_FEW_NUMBERS = 3  # A table's column of more different ones isn't pinned.
_MANY_ROWS = 30
_MAX_DEPTH = 12
_NUMERIC = re.compile(r"-?[\d.]{1,9}|\d\d:\d\d(?::\d\d)?(?:\+\d)?")
_NAMES_AN_ID = re.compile(r"id$|no$|number|code|号", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"(?:created|updated|modified)_?at", re.IGNORECASE)
_NAMES_AN_OUTCOME = re.compile(r"status|state|error|result|状态|错误|结果", re.IGNORECASE)

Row = dict[str, list[str]]


def parse(text: str) -> Any:
    """None unless it is an object or an array. Numbers keep their spelling."""
    try:
        return json.loads(text, parse_float=str) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def record_notes(record: Any, code_rank: Rank, tool: str = "") -> Iterator[Note]:
    """`tool` names the one whose result this is."""
    tables: list[tuple[str, list[Row]]] = []
    fields = _row(record, tables)
    subject = ""
    if tool and (len(fields) > 1 or tables):
        first = next((_value(texts[0]) for texts in fields.values() if _is_short(texts[0])), None)
        subject = f"{tool} {first.text}" if first and first.kind == FactKind.ID else tool
        yield notes.quote(Rank.LEARNT, f"# {subject}", ())
    for name, rows in tables:
        _hoist_constants(rows, fields)
        fields |= {f"{name} {field}": texts for field, texts in _long_texts(rows).items()}
    for field, texts in fields.items():
        yield from _field_notes(field, texts, code_rank, subject or tool)
    for name, rows in tables:
        yield from _table_notes(name, rows, is_whole=bool(name) and code_rank == Rank.SEEN)


def _row(record: Any, tables: list[tuple[str, list[Row]]] | None) -> Row:
    """Its scalars by field. Lists of records go to `tables`, or without it are flattened too."""
    row: Row = defaultdict(list)

    def visit(value: Any, field: str, depth: int) -> None:
        if depth > _MAX_DEPTH or value is None:
            return
        if tables is not None and len(records := _records(value)) > 1:
            tables.append((field, [_row(each, None) for each in records]))
        elif isinstance(value, dict):
            for name, item in value.items():
                if _is_id(name):
                    visit(name, field, depth)
                visit(
                    item,
                    field if _is_id(name) else storable(" ".join(name.split())[:40]),
                    depth + 1,
                )
        elif isinstance(value, list):
            for item in value:
                visit(item, field, depth + 1)
        elif text := str(value).lower() if isinstance(value, bool) else str(value).strip():
            row[field or "values"].append(storable(text))

    visit(record, "", 0)
    return dict(row)


def _is_id(name: str) -> bool:
    return sum(character.isdigit() for character in name) > 2


def _records(value: Any) -> list[Any]:
    if isinstance(value, dict) and all(_is_id(k) and isinstance(v, dict) for k, v in value.items()):
        return [{"id": name} | item for name, item in value.items()]
    is_table = isinstance(value, list) and all(isinstance(item, dict | list) for item in value)
    return value if is_table else []


def _hoist_constants(rows: list[Row], fields: Row) -> None:
    for field, texts in list(rows[0].items()):
        if field not in fields and all(set(row.get(field, ())) == {texts[0]} for row in rows):
            fields[field] = texts[:1]
            for row in rows:
                del row[field]


def _long_texts(rows: list[Row]) -> Row:
    """Takes them out of their rows."""
    found: Row = defaultdict(list)
    for row in rows:
        for field in [field for field, texts in row.items() if not all(map(_is_short, texts))]:
            found[field] += row.pop(field)
    return found


def _field_notes(field: str, texts: list[str], code_rank: Rank, subject: str) -> Iterator[Note]:
    for text in (text for text in texts if not _is_short(text)):
        prose, data = layout.split(text) if len(text) <= SHORT_RESULT else ("", text)
        yield from notes.reported_notes(prose, Kind.TOOL, code_rank)
        yield from notes.data_notes(data, code_rank)
    short = list(filter(_is_short, texts))
    values = [_value(text) for text in short if _is_fact(text)]
    # "shipped" may be known already, but not of this order.
    if (
        subject
        and len(short) == 1
        and (short[0] in ("true", "false") or _NAMES_AN_OUTCOME.search(field))
    ):
        yield notes.statement(Rank.LEARNT, f"{field}: {short[0]}", values, about=subject)
    elif values:
        yield notes.listing(
            Rank.UNPINNED if _is_unpinned(field, short) else Rank.LEARNT, field, values
        )


def _table_notes(name: str, rows: list[Row], *, is_whole: bool) -> Iterator[Note]:
    """A line a record: listing each field's values apart would pair them wrongly."""
    columns: Row = defaultdict(list)
    for row in rows:
        for field, texts in row.items():
            columns[field] += texts
    kept = [field for field, texts in columns.items() if not _is_unpinned(field, texts)]
    for field in [field for field in columns if field not in kept]:
        if values := [_value(text) for text in columns[field] if _is_fact(text)]:
            yield notes.listing(Rank.UNPINNED, field, values)
    rank = Rank.SEEN if len(rows) > _MANY_ROWS else Rank.LEARNT
    heading = (", " if " " in "".join(kept) else " ").join(kept)
    yield notes.quote(rank, f"{name} ({heading}):".lstrip(), ())
    for row in rows:
        cells = [row.get(field, []) for field in kept]
        if values := [_value(text) for texts in cells for text in texts if _is_fact(text)]:
            separator = (
                ", " if any(len(texts) > 1 or " " in "".join(texts) for texts in cells) else " "
            )
            line = separator.join(" ".join(texts) or "-" for texts in cells).rstrip(", -")
            # A record's own list would mislead with rows missing, unlike a search's hits.
            yield (notes.statement if is_whole else notes.quote)(rank, line, values)


def _is_unpinned(field: str, texts: list[str]) -> bool:
    if _BOOKKEEPING.fullmatch(field):
        return True
    return len(set(filter(_NUMERIC.fullmatch, texts))) > _FEW_NUMBERS and not _NAMES_AN_ID.search(
        field
    )


def _is_short(text: str) -> bool:
    return len(text) <= _SHORT_FIELD and "\n" not in text


def _is_fact(text: str) -> bool:
    return len(text) > 1 and text not in ("true", "false")


def _value(text: str) -> Value:
    first = next(values_in_prose(text), None)
    kind = first.kind if first and first.text == text else FactKind.VALUE
    return Value(key_of(text, kind), kind, text)
