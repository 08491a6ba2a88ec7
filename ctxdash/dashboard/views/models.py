"""Is each model priced, and how well do we count its tokens?"""

from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash import calibration
from ctxdash.dashboard.filters import read_filters
from ctxdash.dashboard.views.access import private_page
from ctxdash.dashboard.views.downloads import csv_download
from ctxdash.services.price_book import PriceBook
from ctxdash.store import queries
from ctxdash.store.models import Calibration

_COLUMNS = (
    "model",
    "calls",
    "input_tokens",
    "cost_usd",
    "unpriced_calls",
    "input_limit",
    "estimate_error",
    "correction",
)


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters, book = read_filters(request), PriceBook()
    calibrations = {row.model: row for row in Calibration.objects.filter(project=filters.project)}
    spent = queries.spend_by(filters.calls_between(filters.period.bounds), "spend", "model")
    rows: list[dict[str, Any]] = []
    for row in spent.annotate(unpriced_calls=Count("id", filter=Q(cost_usd=None))):
        known = calibrations.get(row["model"])
        rows.append(
            row | {
                "input_tokens": row["input"],
                "cost_usd": row["spend"],
                "input_limit": book.input_limit(row["model"]),
                "estimate_error": calibration.median_error(known.samples) if known else None,
                "compared": len(known.samples) if known else 0,
                "correction": known.factor if known else 1,
            }
        )  # fmt: skip
    if "csv" in request.GET:
        return csv_download("models", rows, _COLUMNS)
    rows.sort(key=lambda row: not row["unpriced_calls"])
    unpriced = sum(bool(row["unpriced_calls"]) for row in rows)
    context = {"filters": filters, "project": filters.project, "rows": rows, "unpriced": unpriced}
    return render(request, "models.html", context)
