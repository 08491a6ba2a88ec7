"""Keeps the rollups equal to the calls. Whoever adds, changes or erases a call tells it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db import connection

from ctxdash.store.models import Call
from ctxdash.store.models.rollups import DAY, HOUR, QUARTER, slot_of
from ctxdash.store.sums import Sums

_KEY = ("project_id", "span", "slot", "model", "is_summary")
# The ORM's upsert can only overwrite. Adding in the database needs no lock.
_ADD = (
    f"INSERT INTO store_rollup ({', '.join([*_KEY, *Sums._fields])}) "
    f"VALUES ({', '.join(['%s'] * (len(_KEY) + len(Sums._fields)))}) "
    f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET "
    + ", ".join(f"{name} = store_rollup.{name} + excluded.{name}" for name in Sums._fields)
)
_REMOVE_IF_EMPTY = (
    f"DELETE FROM store_rollup WHERE calls = 0 AND {' AND '.join(f'{k} = %s' for k in _KEY)}"
)


def add(calls: Iterable[Call]) -> None:
    _add(calls, 1)


def subtract(calls: Iterable[Call]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(_REMOVE_IF_EMPTY, _add(calls, -1))


def _add(calls: Iterable[Call], sign: int) -> list[tuple[Any, ...]]:
    parts = defaultdict(list)
    for call in calls:
        if call.purpose != Call.Purpose.RECALL:
            slot, sums = slot_of(call.timestamp), Sums.of(call)
            for span in (QUARTER, HOUR, DAY):
                key = (
                    call.project_id,
                    span,
                    slot - slot % span,
                    call.model,
                    call.purpose == "summary",
                )
                parts[key].append(sums)
    rows: list[Any] = [(*key, *(sign * n for n in Sums.total(parts[key]))) for key in sorted(parts)]
    with connection.cursor() as cursor:
        cursor.executemany(_ADD, rows)
    return list(parts)
