"""Usage tables in CSV, a row a call."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import IO

from ctxdash.formats import Item
from ctxdash.formats.entry import Identities, Problem, Skipped
from ctxdash.formats.fields import cause_of
from ctxdash.formats.tables.cells import DateOrder, Spelling, date_order_of
from ctxdash.formats.tables.columns import Header, UnknownColumns, find_header
from ctxdash.formats.tables.rows import read_row
from ctxdash.lib.i18n import gettext_noop

__all__ = ["TableOptions", "UnknownColumns", "read_table"]

_HEADER_WITHIN = 50  # Lines.
_LONGEST_LINE = 1 << 20
_TOTAL = re.compile(
    r"(?:\S+ |sub)?(?:totals?|sum|summe|[合总小]计|汇总)(?:[:：]| \(.*\))?", re.IGNORECASE
)
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "not UTF-8 text; save the file as CSV UTF-8"


@dataclass
class TableOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # Our name, and the file's.
    date_order: DateOrder | None = None


def read_table(stream: IO[bytes], identities: Identities, options: TableOptions) -> Iterator[Item]:
    """Raises UnknownColumns before it yields anything."""
    encoding = json.detect_encoding(stream.read(4))
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
    opening = list(islice(_lines(text), _HEADER_WITHIN))
    try:
        header = find_header(opening, options.columns)
    except UnknownColumns:
        if not _UNDECODED.search("".join(opening)):
            raise
        yield Problem(1, _NOT_UTF8)
        return
    rows = (row[1] for row in _rows(text, header) if not isinstance(row, Problem))
    order = options.date_order or date_order_of(row.get("timestamp", "") for row in rows)
    spelling = Spelling(order, has_decimal_comma=header.delimiter == ";")
    for row in _rows(text, header):
        if isinstance(row, Problem):
            yield row
        elif not row[1]:
            yield row[0], Skipped(gettext_noop("a total or a repeated header"))
        else:
            try:
                yield row[0], read_row(row[1], header, spelling, identities)
            except ValueError as error:
                yield Problem(row[0], cause_of(error))


def _lines(text: IO[str]) -> Iterator[str]:
    text.seek(0)
    return iter(lambda: text.readline(_LONGEST_LINE).replace("\0", "\ufffd"), "")


def _rows(text: IO[str], header: Header) -> Iterator[tuple[int, dict[str, str]] | Problem]:
    """By our names for the columns; empty for a row that holds no call."""
    reader = csv.reader(
        islice(_lines(text), header.line, None),
        delimiter=header.delimiter,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        line = header.line + reader.line_num + 1
        try:
            cells = [cell.strip().strip("\ufeff") for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield Problem(line, f"{error}; is a quotation mark left open?")
            continue
        if not (first := next(filter(None, cells), "")):
            continue
        if _TOTAL.fullmatch(first) or cells == header.names:
            yield line, {}
        elif any(cells[len(header.names) :]) or len(cells) <= max(header.places.values()):
            yield Problem(line, f"{len(cells)} cell(s), where the header has {len(header.names)}")
        elif any(_UNDECODED.search(cells[at]) for at in header.places.values()):
            yield Problem(line, _NOT_UTF8)
        else:
            yield line, {name: cells[at] for name, at in header.places.items()}
