"""Where does my money go?"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.filters import read_filters
from ctxdash.dashboard.periods import Period
from ctxdash.dashboard.views.access import private_page
from ctxdash.replay import Report
from ctxdash.services.replays import Tracer, latest_within
from ctxdash.store import queries
from ctxdash.store.models import Call, Conversation
from ctxdash.store.queries import Totals
from ctxdash.wording import count, money, percent

_BREAKDOWN_ROWS = 7
_FEWEST_FOR_A_MEDIAN = 3


@dataclass
class Figure:
    label: str
    value: str
    detail: str
    change: str = ""
    tone: str = ""  # "good", "bad" or neither.
    previous: str = ""
    is_incomplete: bool = False


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request)
    calls = filters.calls_between(filters.period.bounds)
    now = queries.totals(calls)
    context: dict[str, Any] = {
        "filters": filters,
        "project": filters.project,
        "totals": now,
        "calls_outside": filters.calls.count() - now.calls,
    }
    if now.calls:
        before = queries.totals(filters.calls_between(filters.period.previous_bounds))
        models = list(queries.spend_by(calls, "spend", "model"))
        conversations = queries.spend_by(calls, "resent", "conversation", "conversation__name")
        context |= {
            "has_previous": bool(before.calls),
            "figures": list(_figures(now, before)),
            "caveats": list(_caveats(now)),
            "unpriced_models": queries.spend_by(calls.filter(cost_usd=None), "calls", "model")[:3],
            "spend_chart": _spend_chart(calls, filters.period),
            "turn_chart": _turn_chart(calls),
            "models": _with_bars(models[:_BREAKDOWN_ROWS], "spend"),
            "conversations": _with_bars(list(conversations[:_BREAKDOWN_ROWS]), "resent"),
        }
    return render(request, "overview.html", context)


@private_page
def policy_effect(request: HttpRequest) -> HttpResponse:
    """Loaded after the page, as a replay takes longer than the rest."""
    filters = read_filters(request)
    if filters.project is None:
        raise Http404
    calls = filters.calls_between(filters.period.bounds)
    conversations = Conversation.objects.filter(pk__in=calls.values("conversation"))
    latest = latest_within(conversations.order_by("-last_call_at"))
    policy = filters.project.active.policy
    tracer = Tracer(with_text=policy.strategy == "selective")
    report = Report(policy, tracer.summary_model).add_all(tracer.trace(c, calls) for c in latest)
    context = {
        "active": filters.project.active,
        "report": report,
        "sampled": len(latest) if len(latest) < conversations.count() else 0,
    }
    return render(request, "parts/policy_effect.html", context)


def _figures(now: Totals, before: Totals) -> Iterator[Figure]:
    spend = _amount("Spend", now.spend, before.spend, count(now.calls, "call"))
    resent = _amount("Resent history", now.resent, before.resent, "no request was logged")
    if now.resent_share_of_input is None:
        resent.value = "unknown"
    else:
        resent.detail = f"{percent(now.resent_share_of_input)} of input tokens"
    spend.is_incomplete = bool(now.spend and (now.unpriced_calls or now.estimated_spend))
    resent.is_incomplete = spend.is_incomplete or bool(now.spend and now.unsplit_calls)
    yield from (spend, resent)
    yield _share(
        "Input share", now.input_share, before.input_share, f"{now.input:,} tokens in", "bad"
    )
    yield _size("Median input", now.median_input, before.median_input)
    yield _size("Median output", now.median_output, before.median_output)
    cached = f"{now.cache_reads:,} tokens read" if now.reported_input else "no usage reported"
    yield _share("Cache hit rate", now.cache_hit_rate, before.cache_hit_rate, cached, "good")


def _amount(label: str, now: Decimal | None, before: Decimal | None, detail: str) -> Figure:
    figure = Figure(label, money(now), detail, previous=money(before))
    if now is not None and before:
        _note_change(figure, now / before - 1, percent(abs(now / before - 1)), "bad")
    return figure


def _size(label: str, now: float | None, before: float | None) -> Figure:
    figure = Figure(label, "–" if now is None else f"{now:,.0f}", "tokens a call")
    if now is not None and before:
        figure.previous = f"{before:,.0f}"
        _note_change(figure, now / before - 1, percent(abs(now / before - 1)), "bad")
    return figure


def _share(label: str, now: float | None, before: float | None, detail: str, rising: str) -> Figure:
    figure = Figure(label, "–" if now is None else percent(now), detail)
    if now is not None and before is not None:
        figure.previous = percent(before)
        _note_change(figure, now - before, f"{abs(now - before) * 100:.1f} pt", rising)
    return figure


def _note_change(figure: Figure, change: float | Decimal, size: str, rising: str) -> None:
    if abs(float(change)) < 0.0005:
        figure.change = "no change"
    else:
        figure.change = f"{'↑' if change > 0 else '↓'} {size}"
        figure.tone = "bad" if (change > 0) == (rising == "bad") else "good"


def _caveats(now: Totals) -> Iterator[str]:
    share = (
        f"; they make up {money(now.estimated_spend)} of the spend" if now.estimated_spend else ""
    )
    for number, remark in (
        (now.estimated_calls, f"came without usage, so tokens are estimated{share}"),
        (now.partial_calls, "reported only part of the usage, so the bill may be higher"),
        (now.unsplit_calls, "came without messages or known rates, so resent history is missing"),
        (now.contradictory_calls, "reported counts that contradict each other, kept as reported"),
        (now.cut_off_calls, "lost their messages to the tracer's limit on attributes; see Connect"),
        (now.undated_calls, "had no timestamp, so the time of arrival is used"),
        (now.failed_calls, "failed or broke off"),
    ):
        if number:
            yield f"{count(number, 'call')} {remark}."


def _spend_chart(calls: QuerySet[Call], period: Period) -> dict[str, Any]:
    rows = queries.spend_by_time(calls, period.unit)
    starts = sorted({*period.buckets(), *rows})
    spend, resent = (
        [float(rows.get(start, {}).get(name) or 0) for start in starts]
        for name in ("spend", "resent")
    )
    return {
        "unit": period.unit,
        "starts": [start.strftime("%Y-%m-%d %H:%M") for start in starts],
        "resent": resent,
        "rest": [whole - part for whole, part in zip(spend, resent, strict=True)],
    }


def _turn_chart(calls: QuerySet[Call]) -> dict[str, Any]:
    sizes = queries.input_by_turn(calls)
    # The last survivors would pass for a trend.
    most = max((size.conversations for size in sizes), default=0)
    enough = max(_FEWEST_FOR_A_MEDIAN, most // 10)
    common = [size for size in sizes if size.conversations >= enough]
    shown = common if len(common) > 1 else sizes
    columns = {name: [getattr(size, name) for size in shown] for name in queries.TurnSize._fields}
    return columns | {"fewest": enough if len(shown) < len(sizes) else 0}


def _with_bars(rows: list[dict[str, Any]], column: str) -> list[dict[str, Any]]:
    largest = max((row[column] or 0 for row in rows), default=0) or 1
    return [row | {"bar": round(100 * (row[column] or 0) / largest)} for row in rows]
