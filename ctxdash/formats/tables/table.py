"""A table's text, split into its header and its rows."""

import csv
from collections.abc import Iterator
from datetime import UTC
from itertools import islice
from typing import IO

from ctxdash.formats import Item
from ctxdash.formats.decoding import UNDECODED_BYTE, open_text, undecoded_cause
from ctxdash.formats.entry import Identities, Problem, Skipped
from ctxdash.formats.fields import cause_of
from ctxdash.formats.tables import other_rows, questions
from ctxdash.formats.tables.cells import CellParser, DateOrder, date_order_of
from ctxdash.formats.tables.columns import HINTS, UnknownColumns, UnknownDateOrder, find_header
from ctxdash.formats.tables.options import TableOptions, zone_named
from ctxdash.formats.tables.rows import read_row
from ctxdash.lib.i18n import gettext_noop

_HEADER_WITHIN = 50  # Lines.
_LONGEST_LINE = 1 << 20
_SAMPLE_ROWS = 20
_MOST_STRAY_DATES = 2  # Of those rows. So few are rejected one by one, and the rest are kept.

_Line = tuple[int, list[str]]  # Its number, and its cells.


class NotText(ValueError):
    """The header can't be read in the file's encoding."""


class Table:
    """An open table. Each pass over it starts from the top, so only one may be under way."""

    def __init__(self, stream: IO[bytes], options: TableOptions) -> None:
        self._options = options
        self._text = open_text(stream, options.encoding, newline="")
        opening = list(islice(self._text_lines(), _HEADER_WITHIN))
        self._is_opening_garbled = any(map(UNDECODED_BYTE.search, opening))
        self.header = find_header(opening, options.columns)
        first = [line for line in islice(self._lines(), _SAMPLE_ROWS) if isinstance(line, tuple)]
        self._units_line = 0
        if first and other_rows.is_units(first[0][1], self.header):
            self._units_line, units = first.pop(0)
            self.header = self.header._replace(units=tuple(units))
        # The cells of its first calls.
        self.sample = [cells for _line, cells in first if not self._is_no_call(cells)]

    def release(self) -> None:
        """Lets go of the stream, which would otherwise be closed with the table."""
        self._text.detach()

    @property
    def time_zone(self) -> str:
        """The zone of the times that name none."""
        return self._options.time_zone or self.header.time_zone or "UTC"

    def check_columns(self) -> None:
        """Raises UnknownColumns or NotText if the user must say more before any row is read."""
        try:
            questions.check(self.header, self.sample, self._options)
        except UnknownColumns:
            is_header_sound = self.header.names and not self.is_header_garbled
            if self._is_opening_garbled and not is_header_sound:
                raise NotText(undecoded_cause(self._options.encoding)) from None
            raise

    @property
    def is_header_garbled(self) -> bool:
        return any(map(UNDECODED_BYTE.search, self.header.names))

    def infer_date_order(self, most_rows: int | None = None) -> DateOrder | None:
        index = self.header.places.get("timestamp")
        if index is None:
            return None
        lines = (line for line in islice(self._lines(), most_rows) if isinstance(line, tuple))
        return date_order_of(cells[index] for _line, cells in lines if index < len(cells))

    def check_date_order(self, date_order: DateOrder | None) -> None:
        """Raises UnknownDateOrder if its first rows' dates could be read two ways."""
        if date_order or "timestamp" not in self.header.places:
            return
        parser = CellParser(date_order=None, has_decimal_comma=False, zone=UTC)
        doubts = []
        for line in islice(self._lines(), _SAMPLE_ROWS):
            if isinstance(line, Problem):
                continue
            number, cells = line
            try:
                parser.date(self.header.pick(cells)["timestamp"])
            except ValueError as error:
                doubts.append(UnknownDateOrder(str(error), self.header, number))
        if len(doubts) > _MOST_STRAY_DATES:
            raise doubts[0]

    def items(self, identities: Identities, date_order: DateOrder | None) -> Iterator[Item]:
        parser = CellParser(
            date_order=date_order,
            has_decimal_comma=self.header.delimiter == ";",
            zone=zone_named(self.time_zone),
        )
        for line in self._lines():
            if isinstance(line, Problem):
                yield line
                continue
            number, cells = line
            if number == self._units_line:
                yield number, Skipped(gettext_noop("a row of units"))
            elif self._is_no_call(cells):
                yield number, Skipped(gettext_noop("a total or a repeated header"))
            else:
                try:
                    yield number, read_row(self._picked(cells), self.header, parser, identities)
                except ValueError as error:
                    yield Problem(number, cause_of(error))

    def _is_no_call(self, cells: list[str]) -> bool:
        is_repeated = cells == self.header.names or tuple(cells) == self.header.units
        return is_repeated or other_rows.is_total(cells, self.header)

    def _picked(self, cells: list[str]) -> dict[str, str]:
        """Gives the cells that we read, by our names for the columns."""
        names = self.header.names
        places = self.header.places
        last_needed = max(index for ours, index in places.items() if ours not in HINTS)
        if any(cells[len(names) :]) or len(cells) <= last_needed:
            raise ValueError(
                gettext_noop("%(cells)s cell(s), where the header has %(names)s")
                % {"cells": len(cells), "names": len(names)}
            )
        picked = self.header.pick(cells)
        if any(map(UNDECODED_BYTE.search, picked.values())):
            raise ValueError(undecoded_cause(self._options.encoding))
        return picked

    def _text_lines(self) -> Iterator[str]:
        """Yields the lines from the start, each of a bounded length and without NULs."""
        self._text.seek(0)
        return iter(lambda: self._text.readline(_LONGEST_LINE).replace("\0", "\ufffd"), "")

    def _lines(self) -> Iterator[_Line | Problem]:
        """Yields the rows under the header that aren't blank."""
        reader = csv.reader(
            islice(self._text_lines(), self.header.line, None),
            delimiter=self.header.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        while True:
            number = self.header.line + reader.line_num + 1
            try:
                cells = [cell.strip().strip("\ufeff") for cell in next(reader)]
            except StopIteration:
                return
            except csv.Error as error:
                yield Problem(number, _quoting_fault(error))
                continue
            if any(cells):
                yield number, cells


def _quoting_fault(error: csv.Error) -> str:
    if "limit" in str(error):
        return gettext_noop("a cell is too long; is a quotation mark left open?")
    return gettext_noop("a quoted cell doesn't end where it should; is a quotation mark left open?")
