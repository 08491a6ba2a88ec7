"""Is each model priced, and how well do we count its tokens?"""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.downloads import csv_download
from ctxdash.dashboard.filters import read_filters
from ctxdash.prompts import calibration
from ctxdash.services.costs.price_book import PriceBook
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
    spent = filters.spending.sums_by_model if filters.project else {}
    rows: list[dict[str, Any]] = [
        {
            "model": model,
            "calls": sums.calls,
            "input_tokens": sums.input,
            "cost_usd": sums.spend,
            "unpriced_calls": sums.unpriced_calls,
            "input_limit": book.input_limit(model),
            **_accuracy(calibrations.get(model)),
        }
        for model, sums in sorted(spent.items(), key=lambda pair: -pair[1].spend_units)
        if sums.billed_calls
    ]
    if "csv" in request.GET:
        return csv_download("models", rows, _COLUMNS)
    rows.sort(key=lambda row: not row["unpriced_calls"])
    unpriced = sum(bool(row["unpriced_calls"]) for row in rows)
    context = {"filters": filters, "project": filters.project, "rows": rows, "unpriced": unpriced}
    return render(request, "models.html", context)


def _accuracy(known: Calibration | None) -> dict[str, Any]:
    if known is None:
        return {"estimate_error": None, "compared": 0, "correction": 1}
    error = calibration.median_error(known.samples)
    return {"estimate_error": error, "compared": len(known.samples), "correction": known.factor}
