"""Forecasts beside measured bills, and the table that shows them."""

import statistics
from dataclasses import dataclass

TOLERANCE = 5  # Points of full history's bill.
HEADING = f"{'policy':<20}{'forecast':>9}{'measured':>10}{'error':>8}"


@dataclass(frozen=True)
class Result:
    """Both figures are percentages of full history's bill."""

    policy: str
    forecast: float
    measured: float

    @property
    def error(self):
        return self.forecast - self.measured

    @property
    def holds(self):
        return abs(self.error) <= TOLERANCE

    def __str__(self):
        row = f"{self.policy:<20}{self.forecast:>8.1f}%{self.measured:>9.1f}%{self.error:>+8.1f}"
        return row if self.holds else f"{row}  !"


def forecast_of(report):
    """The percentage of the logged bill that a replay report says would be left."""
    return 100 * report["after"]["cost_usd"] / report["before"]["cost_usd"]


def summary(results):
    errors = [abs(result.error) for result in results]
    held = sum(result.holds for result in results)
    return (
        f"{held} of {len(results)} forecasts are within {TOLERANCE} points. "
        f"Worst error {max(errors):.1f}, median {statistics.median(errors):.1f}."
    )
