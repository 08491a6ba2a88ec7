"""Turns a change in cost into dollars saved, so that the two always agree."""

from typing import NamedTuple

from ctxdash.savings.intervals import Change


class Saved(NamedTuple):
    """Dollars, with their 95% interval. A loss is negative."""

    value: float
    low: float
    high: float


def dollars_saved(spent: float, change: Change) -> Saved:
    """Works out what was saved by conversations that cost `spent` after a `change` in cost."""
    if change.low is None or change.high is None:
        raise ValueError("A change with no interval says nothing of dollars.")

    def saved(share: float) -> float:
        return spent / (1 + share) - spent

    return Saved(saved(change.value), low=saved(change.high), high=saved(change.low))
