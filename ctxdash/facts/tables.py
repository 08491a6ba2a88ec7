"""Flattens JSON into fields and tables, so that its values can be pinned in few tokens."""

from collections import defaultdict
from typing import Any, NamedTuple

from ctxdash.lib.db_text import storable

_MAX_DEPTH = 12
_LONGEST_FIELD_NAME = 40

Row = dict[str, list[str]]  # The scalars under each field's name, as text.


class Table(NamedTuple):
    name: str  # The field that held the records. Empty if they were the whole JSON.
    rows: list[Row]


def flatten(record: Any) -> tuple[Row, list[Table]]:
    """Returns a record's scalars by field, and apart from them its lists of records."""
    tables: list[Table] = []
    return _to_row(record, tables), tables


def _to_row(record: Any, tables: list[Table] | None) -> Row:
    """Gathers scalars by field. Lists of records go to `tables`, or without it are flattened too."""
    row: Row = defaultdict(list)

    def visit(value: Any, field: str, depth: int) -> None:
        if depth > _MAX_DEPTH or value is None:
            return
        if tables is not None and len(records := _records_in(value)) > 1:
            tables.append(Table(field, [_to_row(each, None) for each in records]))
        elif isinstance(value, dict):
            for name, item in value.items():
                if _is_id(name):  # The key is a value itself, and names no field.
                    visit(name, field, depth)
                    visit(item, field, depth + 1)
                else:
                    visit(item, _field_name(name), depth + 1)
        elif isinstance(value, list):
            for item in value:
                visit(item, field, depth + 1)
        elif text := _scalar_text(value):
            row[field or "values"].append(text)

    visit(record, "", 0)
    return dict(row)


def _records_in(value: Any) -> list[Any]:
    """Returns the records of a list of them, or of an object that holds them by ID."""
    if isinstance(value, dict):
        if all(_is_id(name) and isinstance(item, dict) for name, item in value.items()):
            return [{"id": name} | item for name, item in value.items()]
    elif isinstance(value, list) and all(isinstance(item, dict | list) for item in value):
        return value
    return []


def _is_id(name: str) -> bool:
    return sum(map(str.isdigit, name)) > 2


def _field_name(name: str) -> str:
    return storable(" ".join(name.split())[:_LONGEST_FIELD_NAME])


def _scalar_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return storable(str(value).strip())
