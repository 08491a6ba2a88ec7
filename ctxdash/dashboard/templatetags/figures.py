from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from urllib.parse import parse_qsl, urlencode

from django import template
from django.utils.dateformat import format as format_date
from django.utils.html import format_html

from ctxdash.lib import i18n, numbers
from ctxdash.lib.i18n import _, gettext_noop, ngettext
from ctxdash.services.projects import project_flag
from ctxdash.store.queries import Count

register = template.Library()
register.filter("money", numbers.money)
register.filter("percent", numbers.percent)
register.filter("kept", numbers.percent_down)
register.filter("project_flag", project_flag)

_SPARKLINE_WIDTH, _SPARKLINE_HEIGHT = 100, 24


@register.simple_tag
def say(message: str, *values: object) -> str:
    """A sentence of ours, with users' text escaped in place of {0}, {1} and so on."""
    if "%%" in (text := str(message)):  # Django doubled a percent sign, and so missed the catalog.
        text = i18n.translate(text.replace("%%", "%"))
    return format_html(text, *values or [""])


@register.simple_tag
def currency_attributes() -> str:
    """For the charts, whose data are in dollars."""
    return format_html('data-sign="{}" data-rate="{}"', *numbers.currency.get())


@register.filter
def translated(text: str) -> str:
    """For a constant, or a stored notice, that may be in the catalog. It is still escaped."""
    return i18n.translate(str(text)) if text else ""


@register.filter
def tallied(conversations: Count) -> str:
    counted = ngettext("{0} conversation", "{0} conversations", conversations.number)
    return _("More than {0}", counted) if conversations.is_capped else counted


@register.filter
def number(value: float) -> str:
    return f"{value:,.0f}"


@register.filter(expects_localtime=True)
def moment(at: datetime) -> str:
    return format_date(at, _("j M Y, H:i"))


@register.filter
def part_of(part: Decimal | None, whole: Decimal | None) -> str:
    return _("unknown") if part is None and whole is not None else numbers.money(part)


@register.filter
def pairs(query: str) -> list[tuple[str, str]]:
    return parse_qsl(query)


@register.filter
def as_query(values: dict[str, object]) -> str:
    return urlencode(values)


@register.filter
def size(amount: Decimal) -> Decimal:
    return abs(amount)


@register.filter
def interval(ends: Sequence[float]) -> str:
    return _("{0} to {1}", *map(numbers.percent, ends))


@register.filter
def kept_interval(ends: Sequence[float]) -> str:
    return _("{0} to {1}", *map(numbers.percent_down, ends))


@register.filter
def change(share: float) -> str:
    return numbers.percent(share, signed=True)


@register.filter
def sparkline(values: Sequence[int]) -> str:
    """SVG points, from a baseline of zero."""
    values = list(values) * 2 if len(values) == 1 else values
    top = max(values, default=0) or 1
    step = _SPARKLINE_WIDTH / (len(values) - 1)
    return " ".join(
        f"{step * at:.1f},{_SPARKLINE_HEIGHT * (1 - value / top):.1f}"
        for at, value in enumerate(values)
    )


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


@register.filter
def counted(number: int, noun: str) -> str:
    plural = _PLURALS.get(noun, f"{{0}} {noun}s")
    is_english = i18n.translate(plural) == plural
    return f"1 {noun}" if number == 1 and is_english else _(plural, f"{number:,}")
