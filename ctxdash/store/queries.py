"""Series and percentiles, in a time that doesn't grow with the number of calls."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from django.db.models import F, QuerySet, Sum

from ctxdash.store.models import BILLED, Call
from ctxdash.store.models.rollups import HOUR, QUARTER, slot_of
from ctxdash.store.selection import Selection
from ctxdash.store.sums import dollars_of

SAMPLED_CALLS = 5000
MOST_COUNTED = 2000
_STRETCHES = 10


class Count(NamedTuple):
    number: int
    is_capped: bool


def count_up_to(rows: QuerySet[Any], most: int = MOST_COUNTED) -> Count:
    number = rows.order_by()[: most + 1].count()
    return Count(min(number, most), number > most)


def spend_between(selection: Selection, edges: Sequence[datetime]) -> list[tuple[Decimal, Decimal]]:
    """The spend and its resent part, from each edge to the next."""
    slots = [slot_of(edge) for edge in edges]
    first, stop = selection.slots
    stretches = [(max(first, start), min(stop, end)) for start, end in pairwise(slots)]
    quarters = QUARTER if any(slot % HOUR for stretch in stretches for slot in stretch) else HOUR
    found: list[tuple[Decimal, Decimal]] = []
    # One query for each run of equal lengths: only a change of the clocks, or a month, ends one.
    for length, group in groupby(stretches, lambda stretch: stretch[1] - stretch[0]):
        run = list(group)
        rows = selection.rollups(selection.between(quarters, run[0][0], run[-1][1]))
        places = rows.values_list((F("slot") - run[0][0]) / max(1, length))
        sums = {
            at: units for at, *units in places.annotate(Sum("spend_units"), Sum("resent_units"))
        }
        for at in range(len(run)):
            spend, resent = sums.get(at, (0, 0))
            found.append((dollars_of(spend), dollars_of(resent)))
    return found


class TurnSize(NamedTuple):
    turn: int
    median: float
    p90: float
    conversations: int


@dataclass
class Sizes:
    rows: list[tuple[int, int, int, int]]  # Each call's conversation, turn, input and output.
    is_sample: bool

    @property
    def median_input(self) -> float | None:
        return statistics.median(row[2] for row in self.rows) if self.rows else None

    @property
    def median_output(self) -> float | None:
        return statistics.median(row[3] for row in self.rows) if self.rows else None

    def by_turn(self) -> list[TurnSize]:
        """Each conversation counts once a turn, by its largest call, however many steps it took."""
        peaks: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for conversation, turn, tokens, _ in self.rows:
            peaks[turn][conversation] = max(tokens, peaks[turn].get(conversation, 0))
        sizes = ((turn, list(each.values())) for turn, each in sorted(peaks.items()))
        return [TurnSize(turn, statistics.median(s), _p90(s), len(s)) for turn, s in sizes]


def sizes_of(selection: Selection) -> Sizes:
    """Past SAMPLED_CALLS, each tenth of the time that the calls span gives its latest."""
    chats = replace(selection, with_summaries=False)

    def rows(part: Selection) -> QuerySet[Call, Any]:
        columns = ("conversation", "turn", "input_tokens", "output_tokens")
        return part.calls.filter(BILLED).order_by("-timestamp").values_list(*columns)

    if selection.sums.billed_calls <= SAMPLED_CALLS:
        return Sizes(list(rows(chats)), is_sample=False)
    times = chats.calls.order_by("timestamp").values_list("timestamp", flat=True)
    first, last = times.first(), times.last()
    if first is None or last is None:  # Retention has left only their totals.
        return Sizes([], is_sample=False)
    step = (last - first + timedelta(seconds=1)) / _STRETCHES
    parts = (
        replace(chats, since=first + n * step, until=first + (n + 1) * step)
        for n in range(_STRETCHES)
    )
    return Sizes([row for part in parts for row in rows(part)[: SAMPLED_CALLS // _STRETCHES]], True)


def _p90(sizes: list[int]) -> float:
    return statistics.quantiles(sizes, n=10, method="inclusive")[-1] if sizes[1:] else sizes[0]
