"""Shows how a table would be read, from its first rows."""

from dataclasses import dataclass, field
from itertools import islice
from typing import IO, NamedTuple

from ctxdash.formats import Item
from ctxdash.formats.decoding import UNDECODED_BYTE
from ctxdash.formats.entry import Identities
from ctxdash.formats.future_dates import without_future_calls
from ctxdash.formats.tables import questions
from ctxdash.formats.tables.cells import DateOrder
from ctxdash.formats.tables.columns import Header, UnknownColumns
from ctxdash.formats.tables.options import TableOptions
from ctxdash.formats.tables.table import NotText, Table

_ROWS_SHOWN = 8
_ROWS_FOR_DATE_ORDER = 20_000  # A page waits for this. The import itself looks at every row.
_LONGEST_EXAMPLE = 40


class UnusedColumn(NamedTuple):
    name: str
    example: str  # Its first cell that isn't empty.


@dataclass
class TablePreview:
    header: Header  # It has no names if none could be read.
    time_zone: str
    question: UnknownColumns | NotText | None = None  # Until it is answered, no row is read.
    suggestions: dict[str, str] = field(default_factory=dict)  # For TableOptions.columns.
    unused: list[UnusedColumn] = field(default_factory=list)
    date_order: DateOrder | None = None
    rows: list[Item] = field(default_factory=list)

    @property
    def may_be_a_table(self) -> bool:
        """False for a text that has no header, and would have none in another encoding."""
        return bool(self.header.names) or isinstance(self.question, NotText)


def preview_table(stream: IO[bytes], options: TableOptions) -> TablePreview:
    table = Table(stream, options)
    try:
        return _preview(table, options)
    finally:
        table.release()


def _preview(table: Table, options: TableOptions) -> TablePreview:
    preview = TablePreview(table.header, table.time_zone, date_order=options.date_order)
    try:
        table.check_columns()
    except NotText as question:
        preview.header = table.header._replace(names=[], places={})
        preview.question = question
        return preview
    except UnknownColumns as question:
        preview.question = question
    preview.suggestions = questions.suggestions(table.header, table.sample, options)
    preview.unused = [
        UnusedColumn(_legible(table.header.label(index)), _example(table, index))
        for index in table.header.unused
        if table.header.names[index] or table.header.label(index) in preview.suggestions.values()
    ]
    if preview.question is None:
        preview.date_order = options.date_order or table.infer_date_order(_ROWS_FOR_DATE_ORDER)
        items = without_future_calls(table.items(Identities(), preview.date_order))
        preview.rows = list(islice(items, _ROWS_SHOWN))
    return preview


def _example(table: Table, index: int) -> str:
    cells = (row[index] for row in table.sample if index < len(row))
    return _legible(next(filter(None, cells), "")[:_LONGEST_EXAMPLE])


def _legible(text: str) -> str:
    return UNDECODED_BYTE.sub("\ufffd", text)
