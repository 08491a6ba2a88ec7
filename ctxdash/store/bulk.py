"""Writes many rows at once, and splits up the values that select many.

Django's bulk_create takes longer to prepare rows than the database takes to store them.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model

T = TypeVar("T")

_VALUES_A_QUERY = 500
# What every database takes as it is.
_PLAIN_TYPES = {
    "CharField": str,
    "TextField": str,
    "BooleanField": bool,
    "FloatField": float,
    "PositiveIntegerField": int,
    "ForeignKey": int,
}


def insert(rows: Sequence[Model]) -> None:
    """Inserts the rows in one statement. They don't learn their ids."""
    if not rows:
        return
    meta = rows[0]._meta
    fields = [field for field in meta.concrete_fields if not field.primary_key]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    marks = ", ".join(["%s"] * len(fields))
    _execute(f'INSERT INTO "{meta.db_table}" ({columns}) VALUES ({marks})', rows, fields)


def update(rows: Sequence[Model], names: Iterable[str]) -> None:
    """Saves the named fields of the rows in one statement."""
    if not rows:
        return
    meta = rows[0]._meta
    by_name = {field.name: field for field in meta.concrete_fields}
    fields = [by_name[name] for name in names]
    columns = ", ".join(f'"{field.column}" = %s' for field in fields)
    _execute(f'UPDATE "{meta.db_table}" SET {columns} WHERE id = %s', rows, [*fields, meta.pk])


def in_chunks(values: Iterable[T], size: int = _VALUES_A_QUERY) -> Iterator[list[T]]:
    """Splits values into as many as one query can take."""
    listed = list(values)
    return (listed[at : at + size] for at in range(0, len(listed), size))


def _execute(statement: str, rows: Sequence[Model], fields: "list[Field[Any, Any]]") -> None:
    """Runs the statement for each row, with that row's values of `fields` as its parameters."""
    database = connections[DEFAULT_DB_ALIAS]

    def values_of(field: "Field[Any, Any]") -> list[Any]:
        plain = (type(None), _PLAIN_TYPES.get(field.get_internal_type()))
        return [
            value if type(value) in plain else field.get_db_prep_save(value, database)
            for value in map(attrgetter(field.attname), rows)
        ]

    columns = [values_of(field) for field in fields]
    with database.cursor() as cursor:
        cursor.executemany(statement, list(zip(*columns, strict=True)))
