"""Aggregates over a set of calls."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Count, F, Max, Q, QuerySet, Sum
from django.db.models.functions import Trunc

from ctxdash.store.models import BILLED, Call
from ctxdash.usage import Status

_ESTIMATED = Q(usage_source=Call.UsageSource.ESTIMATED)
_CONTRADICTORY = Q(reasoning_tokens__gt=F("output_tokens")) | Q(
    cache_read_tokens__gt=F("input_tokens") - F("cache_write_tokens")
)
_MONEY = {
    "spend": Sum("cost_usd", filter=BILLED),
    "resent": Sum("resent_cost_usd", filter=BILLED),
}


@dataclass
class Totals:
    """Money is None when no call has a price."""

    calls: int
    conversations: int
    spend: Decimal | None
    resent: Decimal | None
    estimated_spend: Decimal | None
    input: int
    output: int
    resent_input: int
    traced_input: int  # Of the calls whose request was logged.
    reported_input: int
    cache_reads: int
    unpriced_calls: int
    unsplit_calls: int
    estimated_calls: int
    partial_calls: int
    contradictory_calls: int
    cut_off_calls: int
    undated_calls: int
    failed_calls: int
    median_input: float | None
    median_output: float | None

    @property
    def input_share(self) -> float | None:
        return self.input / (self.input + self.output) if self.input + self.output else None

    @property
    def cache_hit_rate(self) -> float | None:
        """An estimate knows nothing of the cache, so only reported usage counts."""
        return min(1, self.cache_reads / self.reported_input) if self.reported_input else None

    @property
    def resent_share_of_spend(self) -> Decimal | None:
        return self.resent / self.spend if self.spend and self.resent is not None else None

    @property
    def resent_share_of_input(self) -> float | None:
        return self.resent_input / self.traced_input if self.traced_input else None


def totals(calls: QuerySet[Call]) -> Totals:
    sums = calls.aggregate(
        **_MONEY,
        calls=Count("id"),
        conversations=Count("conversation", distinct=True),
        estimated_spend=Sum(
            "cost_usd", filter=_ESTIMATED & ~Q(cost_source=Call.CostSource.REPORTED)
        ),
        input=Sum("input_tokens", default=0),
        output=Sum("output_tokens", default=0),
        resent_input=Sum("resent_tokens", default=0),
        traced_input=Sum("input_tokens", filter=Q(resent_tokens__isnull=False), default=0),
        reported_input=Sum("input_tokens", filter=~_ESTIMATED, default=0),
        cache_reads=Sum("cache_read_tokens", default=0),
        unpriced_calls=Count("id", filter=Q(cost_usd=None)),
        unsplit_calls=Count("id", filter=Q(cost_usd__gt=0) & Q(resent_cost_usd=None)),
        estimated_calls=Count("id", filter=_ESTIMATED & BILLED),
        partial_calls=Count("id", filter=Q(usage_source=Call.UsageSource.PARTIAL)),
        contradictory_calls=Count("id", filter=_CONTRADICTORY),
        cut_off_calls=Count("id", filter=Q(lost_messages=True)),
        undated_calls=Count("id", filter=Q(is_dated=False)),
        failed_calls=Count("id", filter=~Q(status=Status.OK)),
        billed=Count("id", filter=BILLED),
    )
    billed, count = calls.filter(BILLED), sums.pop("billed")
    return Totals(
        **sums,
        median_input=_median(billed, "input_tokens", count),
        median_output=_median(billed, "output_tokens", count),
    )


def _median(calls: QuerySet[Call], column: str, count: int) -> float | None:
    ordered = calls.order_by(column).values_list(column, flat=True)
    middle = list(ordered[(count - 1) // 2 : count // 2 + 1]) if count else []
    return statistics.mean(middle) if middle else None


def spend_by_time(calls: QuerySet[Call], unit: str) -> dict[datetime, dict[str, Any]]:
    """Keyed by the start of each hour, day, week or month, in the current time zone."""
    rows = calls.annotate(start=Trunc("timestamp", unit)).values("start").annotate(**_MONEY)
    return {row["start"]: dict(row) for row in rows}


def spend_by(calls: QuerySet[Call], order: str, *columns: str) -> QuerySet[Any]:
    rows = (
        calls.filter(BILLED)
        .values(*columns)
        .annotate(**_MONEY, calls=Count("id"), input=Sum("input_tokens"))
    )
    return rows.order_by(F(order).desc(nulls_last=True), "-input")


class TurnSize(NamedTuple):
    turn: int
    median: float
    p90: float
    conversations: int


def input_by_turn(calls: QuerySet[Call]) -> list[TurnSize]:
    """Each conversation counts once a turn, by its largest call, however many steps it took."""
    chats = calls.filter(BILLED, purpose=Call.Purpose.CHAT)
    peaks = chats.values("conversation", "turn").annotate(peak=Max("input_tokens"))
    by_turn = defaultdict(list)
    for turn, peak in peaks.values_list("turn", "peak").iterator():
        by_turn[turn].append(peak)
    return [
        TurnSize(turn, statistics.median(sizes), _p90(sizes), len(sizes))
        for turn, sizes in sorted(by_turn.items())
    ]


def _p90(sizes: list[int]) -> float:
    return statistics.quantiles(sizes, n=10, method="inclusive")[-1] if sizes[1:] else sizes[0]
