"""Reads usage tables in CSV, a row a call."""

from collections.abc import Iterator
from typing import IO

from ctxdash.formats import Item
from ctxdash.formats.entry import Identities, Problem
from ctxdash.formats.tables.columns import UnknownColumns
from ctxdash.formats.tables.options import TableOptions
from ctxdash.formats.tables.table import NotText, Table

__all__ = ["TableOptions", "UnknownColumns", "read_table"]


def read_table(stream: IO[bytes], identities: Identities, options: TableOptions) -> Iterator[Item]:
    """Reads each row as a call. Raises UnknownColumns before it yields anything."""
    table = Table(stream, options)
    try:
        table.check_columns()
    except NotText as error:
        yield Problem(1, str(error))
        return
    date_order = options.date_order or table.infer_date_order()
    table.check_date_order(date_order)
    yield from table.items(identities, date_order)
