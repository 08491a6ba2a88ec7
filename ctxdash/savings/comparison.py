"""Compares two groups of conversations, with intervals that take the conversation as the unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from ctxdash.lib.ratios import Z_95, Ratio, estimate_ratio
from ctxdash.savings.measures import Measures

FEWEST_CONVERSATIONS = 20  # On each side.
_MOST_UNPRICED = 0.1  # Of a side's conversations. The rest would not be a fair sample.
_ROUNDING = 1e-9

_RATIOS = {
    "input": ("input", "chats"),
    "output": ("output", "chats"),
    "cost_a_turn": ("cost", "turns"),
    "cost_a_conversation": ("cost", "conversations"),
    # Against what its own full history would have come to, which takes out most of the
    # chance of which side drew the long conversations or the dear model.
    "alike_cost": ("cost", "full_price"),
    "alike_input": ("input", "full_input"),
    "cache_hit_rate": ("cache_reads", "reported_input"),
    "first_token": ("first_token_ms", "timed_streams"),
    "total_time": ("total_ms", "timed_chats"),
    "summary_calls": ("summary_calls", "calls"),
    "summary_cost": ("summary_cost", "cost"),
    "reasks": ("reasks", "later_turns"),
    "turns": ("turns", "conversations"),
}
SHARES = ("cache_hit_rate", "summary_calls", "summary_cost", "reasks")  # They change by points.
_MONEY = ("alike_cost", "cost_a_turn", "cost_a_conversation", "summary_cost")


class Verdict(StrEnum):
    TOO_LITTLE = "too little data"
    NOTHING_CUT = "nothing cut"
    OVER_TRIMS = "over-trims"
    UNPRICED = "unpriced"
    SAVES = "saves"
    COSTS_MORE = "costs more"
    UNCLEAR = "unclear"


class Change(NamedTuple):
    value: float
    low: float | None = None  # At 95%; None with too little data.
    high: float | None = None

    @property
    def sign(self) -> int:
        """0 unless the whole interval lies on one side."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > _ROUNDING) - (self.high < -_ROUNDING)


class Row(NamedTuple):
    control: float | None
    treated: float | None
    change: Change | None


@dataclass
class Comparison:
    control: Sequence[Measures]
    treated: Sequence[Measures]
    is_randomised: bool = True

    def __post_init__(self) -> None:
        self.rows = {name: self._row(name) for name in _RATIOS}

    def total(self, name: str) -> float:
        return sum(map(attrgetter(name), (*self.control, *self.treated)))

    @property
    def verdict(self) -> Verdict:
        if min(len(self.control), len(self.treated)) < FEWEST_CONVERSATIONS:
            return Verdict.TOO_LITTLE
        if self.total("input") == self.total("full_input"):
            return Verdict.NOTHING_CUT
        tokens, reasks, cost = self.input_change, self.rows["reasks"].change, self.cost_change
        if tokens and tokens.value < 0 and reasks and reasks.sign > 0:
            return Verdict.OVER_TRIMS
        if cost is None or cost.low is None or self._lacks_prices:
            return Verdict.UNPRICED
        return (Verdict.UNCLEAR, Verdict.COSTS_MORE, Verdict.SAVES)[cost.sign]

    @property
    def input_change(self) -> Change | None:
        return self._sharper("input", "alike_input")

    @property
    def cost_change(self) -> Change | None:
        return self._sharper("cost_a_turn", "alike_cost")

    @property
    def _lacks_prices(self) -> bool:
        shares = (
            sum(bool(m.unpriced_calls) for m in s) / len(s) for s in (self.control, self.treated)
        )
        return bool(self.total("unpriced_summaries")) or max(shares) > _MOST_UNPRICED

    def _sharper(self, plain_name: str, alike_name: str) -> Change | None:
        """Like for like can't see a policy that makes replies longer, so the plain figure checks it."""
        plain, alike, output = (self.rows[n].change for n in (plain_name, alike_name, "output"))
        if not plain or not alike or plain.low is None or plain.high is None or alike.low is None:
            return plain
        # Well outside, or two tests would double the verdicts that are due to chance.
        slack = (plain.high - plain.low) / 4
        is_dearer = plain.low - slack > alike.value
        can_be_the_policy = self.is_randomised or bool(output and output.sign > 0)
        return plain if is_dearer and can_be_the_policy else alike

    def _row(self, name: str) -> Row:
        def counted(side: Sequence[Measures]) -> Sequence[Measures]:
            return [each for each in side if not each.unpriced_calls] if name in _MONEY else side

        old, new = (_ratio(counted(side), *_RATIOS[name]) for side in (self.control, self.treated))
        change = (_difference if name in SHARES else _growth)(old, new) if old and new else None
        return Row(old.value if old else None, new.value if new else None, change)


def _ratio(side: Sequence[Measures], top: str, bottom: str) -> Ratio | None:
    return estimate_ratio([pair for pair in map(attrgetter(top, bottom), side) if pair[1]])


def _margin(variance: float, old: Ratio, new: Ratio) -> float | None:
    if (size := min(old.size, new.size)) < FEWEST_CONVERSATIONS:
        return None
    return (Z_95 + 2.5 / (size - 1)) * math.sqrt(variance)  # Student's t, to two places.


def _difference(old: Ratio, new: Ratio) -> Change:
    value, margin = new.value - old.value, _margin(old.variance + new.variance, old, new)
    return Change(value) if margin is None else Change(value, value - margin, value + margin)


def _growth(old: Ratio, new: Ratio) -> Change | None:
    if not old.value or not new.value:
        return None
    ratio = new.value / old.value
    margin = _margin(old.variance / old.value**2 + new.variance / new.value**2, old, new)
    if margin is None:
        return Change(ratio - 1)
    return Change(ratio - 1, ratio * math.exp(-margin) - 1, ratio * math.exp(margin) - 1)
