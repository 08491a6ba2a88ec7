from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from urllib.parse import parse_qsl, urlencode

from django import template
from django.utils.dateformat import format as format_date
from django.utils.html import format_html

from ctxdash import wording
from ctxdash.services.projects import project_flag
from ctxdash.store.queries import Count
from ctxdash.wording import _

register = template.Library()
register.filter("money", wording.money)
register.filter("percent", wording.percent)
register.filter("kept", wording.kept)
register.filter("counted", wording.count)
register.filter("project_flag", project_flag)

_SPARKLINE_WIDTH, _SPARKLINE_HEIGHT = 100, 24


@register.simple_tag
def say(message: str, *values: object) -> str:
    """A sentence of ours, with users' text escaped in place of {0}, {1} and so on."""
    if "%%" in (text := str(message)):  # Django doubled a percent sign, and so missed the catalog.
        text = wording.translate(text.replace("%%", "%"))
    return format_html(text, *values or [""])


@register.simple_tag
def currency_attributes() -> str:
    """For the charts, whose data are in dollars."""
    return format_html('data-sign="{}" data-rate="{}"', *wording.currency.get())


@register.filter
def translated(text: str) -> str:
    """For a constant, or a stored notice, that may be in the catalog. It is still escaped."""
    return wording.translate(str(text)) if text else ""


@register.filter
def tallied(conversations: Count) -> str:
    counted = wording.count(conversations.number, "conversation")
    return _("More than {0}", counted) if conversations.is_capped else counted


@register.filter
def number(value: float) -> str:
    return f"{value:,.0f}"


@register.filter(expects_localtime=True)
def moment(at: datetime) -> str:
    return format_date(at, _("j M Y, H:i"))


@register.filter
def part_of(part: Decimal | None, whole: Decimal | None) -> str:
    return _("unknown") if part is None and whole is not None else wording.money(part)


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
    return _("{0} to {1}", *map(wording.percent, ends))


@register.filter
def kept_interval(ends: Sequence[float]) -> str:
    return _("{0} to {1}", *map(wording.kept, ends))


@register.filter
def change(share: float) -> str:
    return wording.percent(share, signed=True)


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
