"""Money and shares as people read them, the same in commands and on pages."""

from contextvars import ContextVar
from decimal import Decimal
from typing import NamedTuple

from ctxdash.lib.i18n import _


class DisplayCurrency(NamedTuple):
    sign: str
    per_dollar: Decimal


DOLLARS = DisplayCurrency("$", Decimal(1))
currency = ContextVar("currency", default=DOLLARS)  # The dashboard sets it for each request.


def money(dollars: Decimal | None) -> str:
    """Writes an amount in the viewer's currency; None is "unpriced"."""
    if dollars is None:
        return _("unpriced")
    shown_in = currency.get()
    size = abs(dollars) * shown_in.per_dollar
    minus = "-" if dollars < 0 else ""
    return f"{minus}{shown_in.sign}{size:,.{_decimal_places(size)}f}"


def _decimal_places(size: Decimal) -> int:
    """Chooses cents from one unit up, and two significant digits or more below it."""
    if size >= 1 or not size:
        return 2
    if size >= Decimal("0.1"):
        return 3
    if size >= Decimal("0.01"):
        return 4
    return min(10, max(6, 1 - size.adjusted()))


def percent(share: float | Decimal, *, signed: bool = False) -> str:
    """Writes a whole percentage, but never 0% or 100% for a share that is only near them."""
    value = _hundredths(share)
    if 0 < abs(value) < 0.05 and not signed:
        return "<0.1%"
    if 99.95 <= value < 100 and not signed:
        return ">99.9%"
    is_near_an_end = 0 < abs(value) < 1 or 99 < value < 100
    return _written(value, 1 if is_near_an_end else 0, signed=signed) + "%"


def points(difference: float, *, signed: bool = True) -> str:
    """Writes the difference between two shares, in percentage points."""
    return _("{0} pt", _written(_hundredths(difference), 1, signed=signed))


def percent_down(share: float) -> str:
    """Writes a share rounded down to a tenth, so that 98.96% never reads as a floor of 99% met."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


def _hundredths(share: float | Decimal) -> float:
    return round(float(share) * 100, 9) or 0.0  # Not -0.0.


def _written(value: float, places: int, *, signed: bool) -> str:
    """Adds places where a value would round to zero: an interval's verdict turns on its sign."""
    while value and not round(value, places):
        places += 1
    plus = "+" if signed and value else ""
    return f"{value:{plus},.{places}f}"
