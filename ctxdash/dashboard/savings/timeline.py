"""Dollars saved over time, for the Savings page's headline, chart and download."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils import timezone

from ctxdash.dashboard.periods import Period
from ctxdash.savings.dollars import Saved, dollars_saved
from ctxdash.savings.intervals import Change
from ctxdash.services.savings import SavingsSides

CSV_COLUMNS = (
    "start",
    "conversations",
    "spent_usd",
    "estimated_saved_usd",
    "spent_so_far_usd",
    "estimated_saved_so_far_usd",
    "saved_so_far_low_usd",
    "saved_so_far_high_usd",
    "compared_with",
)
_CSV_PLACES = 6


@dataclass(frozen=True)
class Point:
    """The conversations that began in one hour, day, week or month. Savings may be unknown."""

    start: datetime
    conversations: int
    spent: float
    spent_so_far: float
    saved: Saved | None
    saved_so_far: Saved | None


@dataclass(frozen=True)
class Timeline:
    unit: str
    points: list[Point]  # Never empty.

    @property
    def conversations(self) -> int:
        return sum(point.conversations for point in self.points)

    @property
    def spent(self) -> float:
        return self.points[-1].spent_so_far

    @property
    def saved(self) -> Saved | None:
        return self.points[-1].saved_so_far

    def chart(self) -> dict[str, Any]:
        """Returns the data that savings.js draws."""
        saved = [point.saved_so_far for point in self.points if point.saved_so_far]
        return {
            "unit": self.unit,
            "starts": [f"{point.start:%Y-%m-%d %H:%M}" for point in self.points],
            "saved": [each.value for each in saved],
            "low": [each.low for each in saved],
            "high": [each.high for each in saved],
        }

    def csv_rows(self, compared_with: str) -> list[dict[str, Any]]:
        return [_csv_row(point) | {"compared_with": compared_with} for point in self.points]


def timeline_of(sides: SavingsSides, change: Change | None) -> Timeline:
    """Applies one `change` in cost to all that was spent under the policy."""
    first, last = sides.first_and_last_start()
    period = Period("custom", timezone.localdate(first), timezone.localdate(last))
    starts = [start for start in period.buckets() if start <= last]
    points = []
    spent_so_far = 0.0
    for start, spending in zip(starts, sides.spending_from(starts), strict=True):
        spent_so_far += spending.dollars
        points.append(
            Point(
                start=start,
                conversations=spending.conversations,
                spent=spending.dollars,
                spent_so_far=spent_so_far,
                saved=dollars_saved(spending.dollars, change) if change else None,
                saved_so_far=dollars_saved(spent_so_far, change) if change else None,
            )
        )
    return Timeline(period.unit, points)


def _csv_row(point: Point) -> dict[str, Any]:
    dollars = {"spent_usd": point.spent, "spent_so_far_usd": point.spent_so_far}
    if point.saved and point.saved_so_far:
        dollars |= {
            "estimated_saved_usd": point.saved.value,
            "estimated_saved_so_far_usd": point.saved_so_far.value,
            "saved_so_far_low_usd": point.saved_so_far.low,
            "saved_so_far_high_usd": point.saved_so_far.high,
        }
    row: dict[str, Any] = dict.fromkeys(CSV_COLUMNS)
    row |= {"start": point.start.isoformat(), "conversations": point.conversations}
    return row | {column: round(amount, _CSV_PLACES) for column, amount in dollars.items()}
