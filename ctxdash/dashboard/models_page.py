"""The Models page: is each model priced, and how well do we count its tokens?"""

from dataclasses import asdict, dataclass
from decimal import Decimal

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.downloads import csv_download
from ctxdash.dashboard.filters import read_filters
from ctxdash.prompts import calibration
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.store.models import Calibration
from ctxdash.store.sums import Sums

_CSV_COLUMNS = (
    "model",
    "calls",
    "input_tokens",
    "cost_usd",
    "unpriced_calls",
    "input_limit",
    "estimate_error",
    "correction",
)


@dataclass
class ModelRow:
    model: str
    calls: int
    input_tokens: int
    cost_usd: Decimal | None
    unpriced_calls: int
    input_limit: int | None
    estimate_error: float | None = None  # Of our token counts, against the reported ones.
    compared: int = 0  # The calls that the error was measured on.
    correction: float = 1


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request)
    book = PriceBook()
    calibrations = {row.model: row for row in Calibration.objects.filter(project=filters.project)}
    spent = filters.spending.sums_by_model if filters.project else {}
    dearest_first = sorted(spent, key=lambda model: -spent[model].spend_units)
    rows = [
        _row(model, spent[model], book, calibrations.get(model))
        for model in dearest_first
        if spent[model].billed_calls
    ]
    if "csv" in request.GET:
        return csv_download("models", [asdict(row) for row in rows], _CSV_COLUMNS)
    unpriced = [row for row in rows if row.unpriced_calls]
    priced = [row for row in rows if not row.unpriced_calls]
    context = {
        "filters": filters,
        "project": filters.project,
        "rows": unpriced + priced,
        "unpriced": len(unpriced),
    }
    return render(request, "models.html", context)


def _row(model: str, sums: Sums, book: PriceBook, measured: Calibration | None) -> ModelRow:
    row = ModelRow(
        model=model,
        calls=sums.calls,
        input_tokens=sums.input,
        cost_usd=sums.spend,
        unpriced_calls=sums.unpriced_calls,
        input_limit=book.input_limit(model),
    )
    if measured is not None:
        row.estimate_error = calibration.median_error(measured.samples)
        row.compared = len(measured.samples)
        row.correction = measured.factor
    return row
