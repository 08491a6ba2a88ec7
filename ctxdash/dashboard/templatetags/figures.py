import shlex
from collections.abc import Sequence
from decimal import Decimal

from django import template

from ctxdash import wording
from ctxdash.services.projects import DEFAULT_PROJECT
from ctxdash.store.models import Project

register = template.Library()
register.filter("money", wording.money)
register.filter("percent", wording.percent)
register.filter("counted", wording.count)

_SPARKLINE_WIDTH, _SPARKLINE_HEIGHT = 100, 24


@register.filter
def number(value: float) -> str:
    return f"{value:,.0f}"


@register.filter
def part_of(part: Decimal | None, whole: Decimal | None) -> str:
    return "unknown" if part is None and whole is not None else wording.money(part)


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


@register.filter
def project_flag(project: Project | None) -> str:
    if project is None or project.name == DEFAULT_PROJECT:
        return ""
    return f" --project={shlex.quote(project.name)}"
