"""The Overview's card on the active policy. It replays Tune's sample, so that the two agree."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from django.db.models import Sum

from ctxdash.dashboard.filters import Filters
from ctxdash.dashboard.periods import Period
from ctxdash.dashboard.tune.scope import scope_of
from ctxdash.replay import Report
from ctxdash.services.tune import sweeps
from ctxdash.services.tune.advice import recommend
from ctxdash.services.tune.sample_cache import cached_sample
from ctxdash.store.models import Call


def filters_for_tune(filters: Filters) -> Filters:
    """Gives filters under which Tune takes the same calls. Unless told a period, it takes all."""
    if filters.period_is_chosen:
        return filters
    ever = replace(filters.spending, since=None, until=None)
    if ever.sums.calls != filters.spending.sums.calls:
        return replace(filters, period_is_chosen=True)
    period = filters.period
    return replace(filters, period=Period("all", period.first_day, period.last_day))


def card_context(filters: Filters) -> dict[str, Any]:
    filters = filters_for_tune(filters)
    active = filters.selection.project.active
    sample = cached_sample(filters.selection, to_the_last_call=True)
    report = sample.empty_report(active.policy).add_all(sample.conversations)
    spent = _spent_on_chats(filters)
    context = {
        "filters": filters,
        "active": active,
        "report": report,
        "spent": spent,
        "not_replayed": (filters.spending.sums.spend or 0) - (spent or 0),
        "baseline_was_spent": not report.total.rebuilt and spent == filters.selection.sums.spend,
        "still_to_be_had": _still_to_be_had(report, spent),
    }
    sweep = sweeps.last_finished(filters.selection.project, scope_of(filters))
    if sweep and sweeps.is_current(sweep):
        context |= {"sweep": sweep, "recommendation": recommend(sweep.project, sweep.figures())}
    return context


def _spent_on_chats(filters: Filters) -> Decimal | None:
    """Gives the bill that a replay covers: with summaries, but no embeddings or auxiliary calls."""
    chats = filters.selection.sums
    if chats.spend is None or chats.calls == filters.spending.sums.calls:
        return chats.spend
    summaries = filters.spending.calls.filter(purpose=Call.Purpose.SUMMARY)
    return chats.spend + (summaries.aggregate(cost=Sum("cost_usd"))["cost"] or Decimal(0))


def _still_to_be_had(report: Report, spent: Decimal | None) -> Decimal | None:
    """Gives what the policy would surely have saved on the spend, after re-reads; or None."""
    highest = report.highest_cost
    if spent is None or highest is None or not report.total.changed:
        return None
    return spent - highest if spent > highest else None
