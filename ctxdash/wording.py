"""Numbers and sentences as people read them, the same in commands and on pages."""

from collections.abc import Callable
from contextvars import ContextVar
from decimal import Decimal

DOLLARS = ("$", Decimal(1))
currency = ContextVar("currency", default=DOLLARS)  # Its sign, and how many make a dollar.
translate: Callable[[str], str] = str  # The dashboard puts Django's gettext here.


def _(message: str, *values: object) -> str:
    """In the viewer's language, with `values` in place of {0}, {1} and so on."""
    return translate(message).format(*values)


def gettext_noop(message: str) -> str:
    """Marks a constant that is translated where it is shown."""
    return message


def money(amount: Decimal | None) -> str:
    """Takes dollars. Cents from one unit up, and three significant digits or more below it."""
    if amount is None:
        return _("unpriced")
    sign, rate = currency.get()
    size = abs(amount) * rate
    places = 2 if size >= 1 or not size else 3 if size >= Decimal("0.1") else 4
    if size and size < Decimal("0.01"):
        places = min(10, max(6, 1 - size.adjusted()))
    return f"{'-' if amount < 0 else ''}{sign}{size:,.{places}f}"


def percent(share: float | Decimal, *, signed: bool = False) -> str:
    """Whole numbers, but never 0% or 100% for a share that is only near them."""
    value = _hundredths(share)
    is_near_an_end = 0 < abs(value) < 1 or 99 < value < 100
    if 0 < abs(value) < 0.05 and not signed:
        return "<0.1%"
    if 99.95 <= value < 100 and not signed:
        return ">99.9%"
    return _written(value, int(is_near_an_end), signed=signed) + "%"


def points(difference: float, *, signed: bool = True) -> str:
    """The difference between two shares."""
    return _("{0} pt", _written(_hundredths(difference), 1, signed=signed))


def _hundredths(share: float | Decimal) -> float:
    return round(float(share) * 100, 9) or 0.0  # Not -0.0.


def _written(value: float, places: int, *, signed: bool) -> str:
    """With more places where it would round to zero: an interval's verdict turns on the sign."""
    while value and not round(value, places):
        places += 1
    return f"{value:{'+' if signed and value else ''},.{places}f}"


def kept(share: float) -> str:
    """Rounded down to a tenth, so that 98.96% never reads as meeting a floor of 99%."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


# Chinese gives each noun its own measure word.
_PLURALS = {
    "call": gettext_noop("{0} calls"),
    "cell": gettext_noop("{0} cells"),
    "conversation": gettext_noop("{0} conversations"),
    "day": gettext_noop("{0} days"),
    "fact": gettext_noop("{0} facts"),
    "finding": gettext_noop("{0} findings"),
    "gain": gettext_noop("{0} gains"),
    "message": gettext_noop("{0} messages"),
    "model": gettext_noop("{0} models"),
    "policy": gettext_noop("{0} policies"),
    "record": gettext_noop("{0} records"),
    "regression": gettext_noop("{0} regressions"),
    "reused fact": gettext_noop("{0} reused facts"),
    "scenario": gettext_noop("{0} scenarios"),
    "stored call": gettext_noop("{0} stored calls"),
    "stored message": gettext_noop("{0} stored messages"),
    "summary call": gettext_noop("{0} summary calls"),
    "time": gettext_noop("{0} times"),
    "tool": gettext_noop("{0} tools"),
    "tool result": gettext_noop("{0} tool results"),
    "turn": gettext_noop("{0} turns"),
}


def count(number: int, noun: str) -> str:
    plural = _PLURALS.get(noun, f"{{0}} {noun}s")
    is_english = translate(plural) == plural
    return f"1 {noun}" if number == 1 and is_english else _(plural, f"{number:,}")
