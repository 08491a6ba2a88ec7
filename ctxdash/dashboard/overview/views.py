"""Where does my money go?"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.filters import read_filters
from ctxdash.dashboard.overview import headlines
from ctxdash.dashboard.periods import Period
from ctxdash.replay import Report
from ctxdash.services.replay.loading import ConversationLoader, latest_within
from ctxdash.store import queries
from ctxdash.store.selection import Selection

_BREAKDOWN_ROWS = 7
_FEWEST_FOR_A_MEDIAN = 3


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request)
    context: dict[str, Any] = {"filters": filters, "project": filters.project}
    if filters.has_calls:
        now = filters.spending
        ever = replace(now, since=None, until=None)
        context |= {"totals": now.sums, "calls_outside": ever.sums.calls - now.sums.calls}
        context |= _figures(now, filters.period) if now.sums.calls else {}
    return render(request, "overview.html", context)


def _figures(now: Selection, period: Period) -> dict[str, Any]:
    since, until = period.previous_bounds
    before = replace(now, since=since, until=until)
    sizes = queries.sizes_of(now)
    models = sorted(now.sums_by_model.items(), key=lambda m: (-m[1].spend_units, -m[1].input))
    total = queries.count_up_to(now.conversations)
    dearest = (now.ranked if total.is_capped else now.conversations).order_by(
        "-resent_rank", "-pk"
    )[:_BREAKDOWN_ROWS]
    return {
        "has_previous": bool(before.sums.calls),
        "conversation_count": total,
        "figures": list(headlines.figures(now.sums, before.sums, sizes, queries.sizes_of(before))),
        "caveats": list(headlines.caveats(now, sizes)),
        "unpriced_models": [model for model, sums in models if sums.unpriced_calls][:3],
        "spend_chart": _spend_chart(now, period),
        "turn_chart": _turn_chart(sizes.by_turn()),
        "models": _with_bars(
            (m, m[1].spend) for m in models[:_BREAKDOWN_ROWS] if m[1].billed_calls
        ),
        "conversations": _with_bars((each, each.resent_cost_usd) for each in dearest),
    }


@private_page
def policy_effect(request: HttpRequest) -> HttpResponse:
    """Loaded after the page, as a replay takes longer than the rest."""
    selection = read_filters(request).selection
    latest, active = latest_within(selection.conversations), selection.project.active
    loader = ConversationLoader(with_text=active.policy.spec.needs_text)
    prepared = (loader.load(conversation, selection.covers) for conversation in latest)
    context = {
        "active": active,
        "report": Report(active.policy, loader.summary_model).add_all(prepared),
        "sampled": len(latest)
        * queries.count_up_to(selection.conversations, len(latest)).is_capped,
    }
    return render(request, "parts/policy_effect.html", context)


def _spend_chart(selection: Selection, period: Period) -> dict[str, Any]:
    starts: list[datetime] = list(period.buckets())
    sums = queries.spend_between(selection, [*starts, period.bounds[1]])
    return {
        "unit": period.unit,
        "starts": [start.strftime("%Y-%m-%d %H:%M") for start in starts],
        "resent": [float(resent) for _, resent in sums],
        "rest": [float(spend - resent) for spend, resent in sums],
    }


def _turn_chart(sizes: list[queries.TurnSize]) -> dict[str, Any]:
    # The last survivors would pass for a trend.
    most = max((size.conversations for size in sizes), default=0)
    enough = max(_FEWEST_FOR_A_MEDIAN, most // 10)
    common = [size for size in sizes if size.conversations >= enough]
    shown = common if len(common) > 1 else sizes
    columns = {name: [getattr(size, name) for size in shown] for name in queries.TurnSize._fields}
    return columns | {"fewest": enough if len(shown) < len(sizes) else 0}


def _with_bars(amounts: Iterable[tuple[Any, Decimal | None]]) -> list[tuple[Any, int]]:
    rows = list(amounts)
    largest = max((amount or 0 for _, amount in rows), default=0) or 1
    return [(row, round(100 * (amount or 0) / largest)) for row, amount in rows]
