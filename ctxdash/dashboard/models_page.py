"""The Models page: is each model priced, how does it cache, and how well do we count its tokens?"""

from dataclasses import asdict, dataclass
from decimal import Decimal

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.downloads import csv_download
from ctxdash.dashboard.filters import read_filters
from ctxdash.lib.i18n import _, ngettext
from ctxdash.prompts import calibration
from ctxdash.providers.cache_rules import CacheKind, CacheRules
from ctxdash.services.costs.cache_book import CacheBook
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.store.models import CacheRule, Calibration
from ctxdash.store.sums import Sums, dollars_of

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
_NOTABLE_GAP = Decimal("0.1")  # Of our cost. Less is rounding, or a reseller's margin.
_SMALLEST_GAP = Decimal("0.0001")  # In dollars.


@dataclass
class CostGap:
    """How a model's logs and our prices disagree, over the calls that have a cost by both."""

    model: str
    calls: int
    logged: Decimal
    ours: Decimal

    @property
    def change(self) -> float:
        return float(self.logged / self.ours - 1)


@dataclass
class ModelRow:
    model: str
    calls: int
    input_tokens: int
    cost_usd: Decimal | None
    unpriced_calls: int
    input_limit: int | None
    needs_a_price: bool
    estimate_error: float | None = None  # Of our token counts, against the reported ones.
    compared: int = 0  # The calls that the error was measured on.
    correction: float = 1
    cache_kind: str = ""  # Empty if its cache rules are unknown.
    cache_limits: str = ""
    own_cache_rule: int | None = None  # The id of the admin's rule for it.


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
    _add_cache_rules(rows, book)
    unpriced = [row for row in rows if row.needs_a_price]
    priced = [row for row in rows if not row.needs_a_price]
    context = {
        "filters": filters,
        "project": filters.project,
        "rows": unpriced + priced,
        "unpriced": len(unpriced),
        "gaps": _cost_gaps(spent),
    }
    return render(request, "models.html", context)


def needs_a_price(model: str, sums: Sums) -> bool:
    """Tells whether a price would help. It wouldn't where calls' usage wasn't understood."""
    if not sums.unpriced_calls:
        return False
    if sums.unpriced_calls > sums.unread_usage_calls:
        return True
    return PriceBook().quote(model, "", timezone.now()).tariff is None


def _row(model: str, sums: Sums, book: PriceBook, measured: Calibration | None) -> ModelRow:
    row = ModelRow(
        model=model,
        calls=sums.calls,
        input_tokens=sums.input,
        cost_usd=sums.spend,
        unpriced_calls=sums.unpriced_calls,
        input_limit=book.input_limit(model),
        needs_a_price=needs_a_price(model, sums),
    )
    if measured is not None:
        row.estimate_error = calibration.median_error(measured.samples)
        row.compared = len(measured.samples)
        row.correction = measured.factor
    return row


def _cost_gaps(spent: dict[str, Sums]) -> list[CostGap]:
    """Lists the models whose logs give a cost far from ours, the widest gap in dollars first."""
    gaps = []
    for model, sums in spent.items():
        logged = dollars_of(sums.logged_units)
        ours = dollars_of(sums.own_units)
        if abs(logged - ours) > max(ours * _NOTABLE_GAP, _SMALLEST_GAP):
            gaps.append(CostGap(model, sums.compared_calls, logged, ours))
    return sorted(gaps, key=lambda gap: -abs(gap.logged - gap.ours))


def _add_cache_rules(rows: list[ModelRow], prices: PriceBook) -> None:
    book = CacheBook(prices)
    own_rules = dict(CacheRule.objects.values_list("model", "pk"))
    for row in rows:
        own = [own_rules[name] for name in prices.names(row.model) if name in own_rules]
        row.own_cache_rule = own[0] if own else None
        rules = book.rules(row.model)
        if rules is None:
            continue
        if rules.kind == CacheKind.NONE:
            row.cache_kind = _("no cache")
        else:
            row.cache_kind = _("at marks") if rules.kind == CacheKind.MARKS else _("by prefix")
            row.cache_limits = _cache_limits(rules)


def _cache_limits(rules: CacheRules) -> str:
    """Writes the minimum and the lifetimes, such as "from 1,024 tokens · 5 min or 1 h"."""
    if rules.highest_minimum > rules.minimum:
        minimum = _("from {0}–{1} tokens", f"{rules.minimum:,}", f"{rules.highest_minimum:,}")
    else:
        minimum = ngettext("from {0} token", "from {0} tokens", rules.minimum)
    if not rules.lifetime_seconds:
        return minimum
    lifetime = _duration(rules.lifetime_seconds)
    if rules.offers_long_lifetime:
        lifetime = _("{0} or {1}", lifetime, _duration(rules.long_lifetime_seconds))
    return f"{minimum} · {lifetime}"


def _duration(seconds: int) -> str:
    hours, rest = divmod(seconds, 3600)
    return _("{0} min", f"{seconds // 60:,}") if rest else _("{0} h", f"{hours:,}")
