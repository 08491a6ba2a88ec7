"""Which conversations are bloating?"""

from typing import Any

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Sum
from django.db.models.lookups import LessThan
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.downloads import csv_download
from ctxdash.dashboard.filters import Filters, read_filters
from ctxdash.lib.i18n import _, gettext_noop
from ctxdash.services import exports
from ctxdash.store import queries
from ctxdash.store.models import Call, Conversation, Message

_PAGE_SIZE = 25
_SEARCH_WORDS = 8
_SORTS = {
    "growth": (gettext_noop("Growth"), "growth"),
    "peak": (gettext_noop("Peak input"), "peak_input_tokens"),
    "cost": (gettext_noop("Cost"), "cost_rank"),
    "resent": (gettext_noop("Resent history"), "resent_rank"),
    "recent": (gettext_noop("Last call"), "last_call_at"),
}
_DEFAULT_SORT = "resent"


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request, default_period="all")
    context: dict[str, Any] = {"filters": filters, "project": filters.project}
    if not filters.has_calls:
        return render(request, "conversations.html", context)
    sort = request.GET.get("sort", "")
    sort = sort if sort.removeprefix("-") in _SORTS else _DEFAULT_SORT
    sign, found = "" if sort.startswith("-") else "-", _matching(filters)
    column, total = _SORTS[sort.removeprefix("-")][1], queries.count_up_to(found)
    rows = found.order_by(sign + column, f"{sign}pk")
    if not sign and column.endswith("_rank") and not total.is_capped:  # No index gives this order.
        rows = found.order_by(LessThan(F(column), 0), column, "pk")  # Unpriced isn't cheapest.
    if request.GET.get("csv") == "conversations":
        table = map(exports.conversation_row, rows.iterator())
        return csv_download("conversations", table, exports.CONVERSATION_COLUMNS)
    if request.GET.get("csv") == "calls":
        calls = filters.spending.calls.filter(conversation__in=found.order_by())
        return csv_download(
            "calls", exports.call_rows(calls.order_by("timestamp", "pk")), exports.COLUMNS
        )
    context |= {
        "total": total,
        "page": _page(rows, request.GET.get("page", ""), total),
        "sums": _sums(filters, found, total),
        "sort": sort,
        "columns": [_column(key, sort) for key in _SORTS],
    }
    return render(request, "conversations.html", context)


def _page(rows: QuerySet[Conversation], asked: str, total: queries.Count) -> dict[str, Any]:
    """Django's paginator would count every row."""
    number = max(1, int(asked[:9])) if asked.isdecimal() else 1
    number = number if total.is_capped else min(number, max(1, -(-total.number // _PAGE_SIZE)))
    start = (number - 1) * _PAGE_SIZE
    shown = list(rows[start : start + _PAGE_SIZE + 1])
    return {
        "rows": shown[:_PAGE_SIZE],
        "first": start + 1,
        "last": start + len(shown[:_PAGE_SIZE]),
        "previous": number - 1,
        "next": number + 1 if shown[_PAGE_SIZE:] else 0,
    }


def _sums(filters: Filters, found: QuerySet[Conversation], total: queries.Count) -> dict[str, Any]:
    if not total.is_capped:
        inexact = Count("id", filter=Q(unpriced_calls__gt=0) | Q(estimated_calls__gt=0))
        return found.aggregate(cost=Sum("cost_usd"), resent=Sum("resent_cost_usd"), inexact=inexact)
    sums = filters.spending.sums
    money = (
        {"cost": None, "resent": None}
        if filters.search
        else {"cost": sums.spend, "resent": sums.resent}
    )
    return money | {"inexact": sums.unpriced_calls + sums.estimated_calls}


def _column(key: str, sort: str) -> dict[str, Any]:
    direction = {key: "descending", f"-{key}": "ascending"}.get(sort)
    next_sort = f"-{key}" if sort == key else key
    return {"key": key, "label": _(_SORTS[key][0]), "direction": direction, "next_sort": next_sort}


def _matching(filters: Filters) -> QuerySet[Conversation]:
    found = filters.selection.ranked
    for word in filters.search.split()[:_SEARCH_WORDS]:
        match = Q()
        for column in ("name", "user", "tags", "model_names"):
            match |= Q(**{f"{column}__icontains": word})
        named = Call.objects.filter(external_id__gt="", external_id=word)  # As its index reads.
        match |= Q(pk__in=named.values("conversation"))
        if filters.selection.project.keep_text:
            said = Message.objects.filter(conversation=OuterRef("pk"), text__icontains=word)
            match |= Q(Exists(said))
        found = found.filter(match)
    if filters.search:  # It may read every row, so the count, sums and page share one pass.
        ids = list(found.values_list("pk", flat=True)[: queries.MOST_COUNTED + 1])
        return found if ids[queries.MOST_COUNTED :] else Conversation.objects.filter(pk__in=ids)
    return found
