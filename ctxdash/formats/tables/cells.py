"""Reads numbers and dates as spreadsheets write them. What could be read two ways is refused."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Literal

from ctxdash.lib.i18n import gettext_noop

DateOrder = Literal["day-first", "month-first"]

_DATE = re.compile(
    r"(?P<first>\d\d?)(?P<mark>[/.-])(?P<second>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)(?!\d),?(?P<rest>.*)",
    re.DOTALL,
)
_WRITTEN_DATE = re.compile(
    r"20\d\d[-/.年]\d\d?[-/.月]\d|\d\d?[-/.]\d\d?[-/.]20\d\d|\d\d?/\d\d?/\d\d\b|1\d{9}(?:\d{3})?$"
    r"|(?:[A-Za-z]{3,9} \d\d?|\d\d? [A-Za-z]{3,9}),? 20\d\d|4\d{4}[.,]\d{3,}$"
)
_COMPACT_DATE = re.compile(r"(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:(\d\d)(\d\d)(\d\d))?", re.ASCII)
# A spreadsheet's own form of a date: the days since the end of 1899, and a fraction of one.
_SERIAL_DATE = re.compile(r"[3-7]\d{4}(?:[.,]\d+)?", re.ASCII)
_SERIAL_TIME = re.compile(r"0(?:[.,]\d+)?", re.ASCII)
_SERIAL_EPOCH = datetime(1899, 12, 30)
OTHER_CURRENCY = re.compile(
    "[¥￥€£]|(?<!美)元|CNY|RMB|EUR|GBP|JPY|人民币|cents?|美分", re.IGNORECASE
)
_SPACES = re.compile(r"[\s'’]")
# A whole number with its thousands marked, for each mark.
_GROUPED_BY = {",": r"[1-9]\d{0,2}(?:,\d{3})+", ".": r"[1-9]\d{0,2}(?:\.\d{3})+"}
_PLAIN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_BLANKS = ("", "-", "–", "null", "none", "n/a", "nan", "\\n")


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def looks_like_a_date(cell: str) -> bool:
    return bool(_WRITTEN_DATE.match(cell) or _COMPACT_DATE.fullmatch(cell))


def time_of_day(cell: str) -> str:
    """Rewrites a spreadsheet's fraction of a day as a time. Other forms stay as they are."""
    return f"{_from_serial(cell):%H:%M:%S}" if _SERIAL_TIME.fullmatch(cell) else cell


def _from_serial(cell: str) -> datetime:
    days = timedelta(days=float(cell.replace(",", ".")))
    return _SERIAL_EPOCH + timedelta(seconds=round(days.total_seconds()))


def date_order_of(cells: Iterable[str]) -> DateOrder | None:
    """Infers a column's date order from a day past the 12th. Dots always put the day first."""
    orders: set[DateOrder] = set()
    for match in filter(None, map(_DATE.match, cells)):
        first = int(match["first"])
        is_dotted = match["mark"] == "."
        if len(match["year"]) == 2 and not is_dotted and 20 <= first <= 31:
            continue  # 26/03/01 may begin with its year.
        if int(match["second"]) > 12:
            orders.add("month-first")
        elif first > 12 or is_dotted:
            orders.add("day-first")
    return orders.pop() if len(orders) == 1 else None


@dataclass(frozen=True)
class CellParser:
    """Reads the cells of one table. Each method raises ValueError for a cell that it can't read."""

    date_order: DateOrder | None
    has_decimal_comma: bool  # Spreadsheets that write one put semicolons between cells.
    zone: tzinfo  # Of the times that name none.

    def date(self, cell: str) -> str:
        """Rewrites a serial or compact date, or one that ends in its year, as ISO does."""
        if compact := _COMPACT_DATE.fullmatch(cell):
            written = "{}-{}-{} {}:{}:{}" if compact[4] else "{}-{}-{}"
            return written.format(*compact.groups())
        if _SERIAL_DATE.fullmatch(cell):
            moment = _from_serial(cell)
            return str(moment.date() if cell.isdecimal() else moment)
        if not (match := _DATE.match(cell)):
            return cell
        first, _, second, year, rest = match.groups()
        if self.date_order is None and len(year) == 2 and int(first) >= 20:
            raise _refusal(
                cell,
                gettext_noop(
                    "%(cell)s may have the day or the year first; write the year in full, or give the date order"
                ),
            )
        if self.date_order is None and int(first) != int(second):
            raise _refusal(
                cell,
                gettext_noop("%(cell)s may have the day or the month first; give the date order"),
            )
        if len(year) == 2:
            year = f"20{year}"
        if self.date_order == "day-first":
            return f"{year}-{second}-{first}{rest}"
        return f"{year}-{first}-{second}{rest}"

    def count(self, cell: str) -> int:
        text = _without_spaces(cell)
        decimal_mark = "," if self.has_decimal_comma else "."
        for mark, grouped in _GROUPED_BY.items():
            if re.fullmatch(grouped, text):
                if mark == decimal_mark and re.fullmatch(r"\d+.000", text):
                    raise _refusal(
                        cell,
                        gettext_noop("%(cell)s may be thousands or a decimal; write it plainly"),
                    )
                return int(text.replace(mark, ""))
        number = self.amount(cell)
        if "e" in text.lower() or number != number.to_integral_value():
            raise _refusal(cell, gettext_noop("%(cell)s is not a whole number written in full"))
        return int(number)

    def amount(self, cell: str) -> Decimal:
        text = _without_spaces(cell)[:60]
        if re.fullmatch(_GROUPED_BY[","] + r"\.\d*", text):
            text = text.replace(",", "")
        elif re.fullmatch(_GROUPED_BY["."] + r",\d*", text):
            text = text.replace(".", "")
        elif re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and not self.has_decimal_comma:
            raise _refusal(
                cell, gettext_noop("%(cell)s may be thousands or a decimal; write it with a point")
            )
        text = text.replace(",", ".")
        if not _PLAIN.fullmatch(text):
            raise _refusal(cell, gettext_noop("%(cell)s is not a number of 0 or more"))
        return Decimal(text)

    def duration(self, cell: str) -> Decimal:
        """Reads milliseconds. Nobody logs thousandths of one, so 1,234 is not in doubt."""
        thousands_mark = "." if self.has_decimal_comma else ","
        if re.fullmatch(_GROUPED_BY[thousands_mark], cell):
            return Decimal(self.count(cell))
        return self.amount(cell)

    def dollars(self, cell: str) -> Decimal:
        if OTHER_CURRENCY.search(cell):
            raise _refusal(cell, gettext_noop("%(cell)s is not in US dollars"))
        return self.amount(re.sub(r"(?i)US\$|USD|\$", "", cell))


def _refusal(cell: str, message: str) -> ValueError:
    return ValueError(message % {"cell": repr(cell[:30])})


def _without_spaces(cell: str) -> str:
    """Drops the spaces and apostrophes that group digits, and narrows full-width characters."""
    return _SPACES.sub("", unicodedata.normalize("NFKC", cell))
