"""Which conversations are bloating?"""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.filters import Filters, read_filters
from ctxdash.dashboard.views.access import private_page
from ctxdash.dashboard.views.downloads import csv_download
from ctxdash.services import exports
from ctxdash.store.models import Call, Conversation, Message

_PAGE_SIZE = 25
_SEARCH_WORDS = 8
_SORTS = {
    "growth": ("Growth", "growth"),
    "peak": ("Peak input", "peak_input_tokens"),
    "cost": ("Cost", "cost_usd"),
    "resent": ("Resent history", "resent_cost_usd"),
    "recent": ("Last call", "last_call_at"),
}
_DEFAULT_SORT = "resent"


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request, default_period="all")
    sort = request.GET.get("sort", "")
    sort = sort if sort.removeprefix("-") in _SORTS else _DEFAULT_SORT
    column = F(_SORTS[sort.removeprefix("-")][1])
    order = column.asc(nulls_last=True) if sort.startswith("-") else column.desc(nulls_last=True)
    found = _matching(filters)
    rows = found.order_by(order, "-peak_input_tokens", "pk")
    if request.GET.get("csv") == "conversations":
        table = map(exports.conversation_row, rows.iterator())
        return csv_download("conversations", table, exports.CONVERSATION_COLUMNS)
    if request.GET.get("csv") == "calls":
        calls = filters.calls_between(filters.period.bounds).filter(conversation__in=found)
        return csv_download(
            "calls", exports.call_rows(calls.order_by("timestamp", "pk")), exports.COLUMNS
        )
    context = {
        "filters": filters,
        "project": filters.project,
        "page": Paginator(rows, _PAGE_SIZE).get_page(request.GET.get("page")),
        "sums": found.aggregate(
            cost=Sum("cost_usd"),
            resent=Sum("resent_cost_usd"),
            inexact=Count("id", filter=Q(unpriced_calls__gt=0) | Q(estimated_calls__gt=0)),
        ),
        "sort": sort,
        "columns": [_column(key, sort) for key in _SORTS],
        "has_calls": filters.calls.exists(),
    }
    return render(request, "conversations.html", context)


def _column(key: str, sort: str) -> dict[str, Any]:
    direction = {key: "descending", f"-{key}": "ascending"}.get(sort)
    next_sort = f"-{key}" if sort == key else key
    return {"key": key, "label": _SORTS[key][0], "direction": direction, "next_sort": next_sort}


def _matching(filters: Filters) -> QuerySet[Conversation]:
    found = Conversation.objects.filter(project=filters.project)
    if filters.model or filters.period.key != "all":
        calls = filters.calls_between(filters.period.bounds)
        found = found.filter(pk__in=calls.values("conversation"))
    for word in filters.search.split()[:_SEARCH_WORDS]:
        match = Q(
            Exists(Call.objects.filter(conversation=OuterRef("pk"), external_id__icontains=word))
        )
        for column in ("name", "user", "tags", "model_names"):
            match |= Q(**{f"{column}__icontains": word})
        if filters.project and filters.project.keep_text:
            said = Message.objects.filter(conversation=OuterRef("pk"), text__icontains=word)
            match |= Q(Exists(said))
        found = found.filter(match)
    return found
