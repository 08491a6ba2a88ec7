"""Reads usage tables in CSV, a row a call."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, NamedTuple

from ctxdash.formats import Item
from ctxdash.formats.entry import Identities, Problem, Skipped
from ctxdash.formats.fields import cause_of
from ctxdash.formats.tables.cells import CellParser, DateOrder, date_order_of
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


class _Row(NamedTuple):
    line: int
    cells: dict[str, str]  # By our names for the columns. Empty for a total or a repeated header.


def read_table(stream: IO[bytes], identities: Identities, options: TableOptions) -> Iterator[Item]:
    """Reads each row as a call. Raises UnknownColumns before it yields anything."""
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
    parser = CellParser(
        date_order=options.date_order or _infer_date_order(text, header),
        has_decimal_comma=header.delimiter == ";",
    )
    for row in _rows(text, header):
        if isinstance(row, Problem):
            yield row
        elif not row.cells:
            yield row.line, Skipped(gettext_noop("a total or a repeated header"))
        else:
            try:
                yield row.line, read_row(row.cells, header, parser, identities)
            except ValueError as error:
                yield Problem(row.line, cause_of(error))


def _infer_date_order(text: IO[str], header: Header) -> DateOrder | None:
    rows = (row for row in _rows(text, header) if isinstance(row, _Row))
    return date_order_of(row.cells.get("timestamp", "") for row in rows)


def _lines(text: IO[str]) -> Iterator[str]:
    """Yields the lines from the start, each of a bounded length and without NULs."""
    text.seek(0)
    return iter(lambda: text.readline(_LONGEST_LINE).replace("\0", "\ufffd"), "")


def _rows(text: IO[str], header: Header) -> Iterator[_Row | Problem]:
    """Yields the rows under the header that aren't blank."""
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
        if any(cells):
            yield _pick_cells(line, cells, header)


def _pick_cells(line: int, cells: list[str], header: Header) -> _Row | Problem:
    first_filled = next(cell for cell in cells if cell)
    if _TOTAL.fullmatch(first_filled) or cells == header.names:
        return _Row(line, {})
    is_too_long = any(cells[len(header.names) :])
    is_too_short = len(cells) <= max(header.places.values())
    if is_too_long or is_too_short:
        return Problem(line, f"{len(cells)} cell(s), where the header has {len(header.names)}")
    picked = {name: cells[index] for name, index in header.places.items()}
    if any(_UNDECODED.search(cell) for cell in picked.values()):
        return Problem(line, _NOT_UTF8)
    return _Row(line, picked)
