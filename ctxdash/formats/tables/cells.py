"""Numbers and dates as spreadsheets write them. What could be read two ways is refused."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

DateOrder = Literal["day-first", "month-first"]

_DATE = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d),?(.*)", re.DOTALL)
_SPACES = re.compile(r"[\s'’]")
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_PLAIN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_BLANKS = ("", "-", "–", "null", "none", "n/a", "nan", "\\n")


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def date_order_of(cells: Iterable[str]) -> DateOrder | None:
    """From a day past the 12th. Dots always put the day first."""
    orders: set[DateOrder] = set()
    for match in filter(None, map(_DATE.match, cells)):
        if len(match[4]) == 2 and match[2] != "." and 20 <= int(match[1]) <= 31:
            continue  # 26/03/01 may begin with its year.
        if int(match[3]) > 12:
            orders.add("month-first")
        elif int(match[1]) > 12 or match[2] == ".":
            orders.add("day-first")
    return orders.pop() if len(orders) == 1 else None


@dataclass(frozen=True)
class Spelling:
    date_order: DateOrder | None
    has_decimal_comma: bool  # Spreadsheets that write one put semicolons between cells.

    def date(self, cell: str) -> str:
        if not (match := _DATE.match(cell)):
            return cell
        first, _, second, year, rest = match.groups()
        if self.date_order is None and len(year) == 2 and int(first) >= 20:
            raise ValueError(
                f"{cell[:30]!r} may have the day or the year first; write the year in full, or give the date order (--date-order)"
            )
        if self.date_order is None and int(first) != int(second):
            raise ValueError(
                f"{cell[:30]!r} may have the day or the month first; give the date order (--date-order)"
            )
        day, month = (first, second) if self.date_order == "day-first" else (second, first)
        return f"{year.zfill(4).replace('00', '20', len(year) == 2)}-{month}-{day}{rest}"

    def count(self, cell: str) -> int:
        text = _SPACES.sub("", unicodedata.normalize("NFKC", cell))
        for mark, is_decimal_mark in (
            (",", self.has_decimal_comma),
            (".", not self.has_decimal_comma),
        ):
            if re.fullmatch(_GROUPED.format(re.escape(mark)), text):
                if is_decimal_mark and re.fullmatch(r"\d+.000", text):
                    raise ValueError(f"{cell!r} may be thousands or a decimal; write it plainly")
                return int(text.replace(mark, ""))
        number = self.amount(cell)
        if "e" in text.lower() or number != number.to_integral_value():
            raise ValueError(f"{cell[:30]!r} is not a whole number written in full")
        return int(number)

    def amount(self, cell: str) -> Decimal:
        text = _SPACES.sub("", unicodedata.normalize("NFKC", cell))[:60]
        if re.fullmatch(_GROUPED.format(",") + r"\.\d*", text):
            text = text.replace(",", "")
        elif re.fullmatch(_GROUPED.format(r"\.") + r",\d*", text):
            text = text.replace(".", "")
        elif re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and not self.has_decimal_comma:
            raise ValueError(f"{cell!r} may be thousands or a decimal; write it with a point")
        if not _PLAIN.fullmatch(text := text.replace(",", ".")):
            raise ValueError(f"{cell[:30]!r} is not a number of 0 or more")
        return Decimal(text)

    def duration(self, cell: str) -> Decimal:
        """In milliseconds, of which nobody logs thousandths."""
        is_grouped = re.fullmatch(_GROUPED.format(r"\." if self.has_decimal_comma else ","), cell)
        return Decimal(self.count(cell)) if is_grouped else self.amount(cell)

    def dollars(self, cell: str) -> Decimal:
        if re.search("[¥￥€£元]|CNY|RMB|EUR", cell):
            raise ValueError(f"{cell[:30]!r} is not in US dollars")
        return self.amount(re.sub(r"(?i)US\$|USD|\$", "", cell))
