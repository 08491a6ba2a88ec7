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


@dataclass(frozen=True)
class Metric:
    """A ratio of two fields of Measures, each summed over a side."""

    numerator: str
    denominator: str
    is_share: bool = False  # It changes by points, and not by a percentage of itself.
    is_money: bool = False  # It leaves out conversations with unpriced calls.


METRICS = {
    "input": Metric("input", "chats"),
    "output": Metric("output", "chats"),
    "cost_a_turn": Metric("cost", "turns", is_money=True),
    "cost_a_conversation": Metric("cost", "conversations", is_money=True),
    # Like for like: against what its own full history would have come to, which takes out most
    # of the chance of which side drew the long conversations or the dear model.
    "alike_cost": Metric("cost", "full_price", is_money=True),
    "alike_input": Metric("input", "full_input"),
    "cache_hit_rate": Metric("cache_reads", "reported_input", is_share=True),
    "first_token": Metric("first_token_ms", "timed_streams"),
    "total_time": Metric("total_ms", "timed_chats"),
    "summary_calls": Metric("summary_calls", "calls", is_share=True),
    "summary_cost": Metric("summary_cost", "cost", is_share=True, is_money=True),
    "reasks": Metric("reasks", "later_turns", is_share=True),
    "turns": Metric("turns", "conversations"),
}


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
    def is_rise(self) -> bool:
        """Whether the whole interval lies above zero."""
        return self.low is not None and self.low > _ROUNDING

    @property
    def is_fall(self) -> bool:
        """Whether the whole interval lies below zero."""
        return self.high is not None and self.high < -_ROUNDING


class MetricResult(NamedTuple):
    control: float | None
    treated: float | None
    change: Change | None


@dataclass
class SavingsComparison:
    """Each metric on both sides, and the verdict that they give."""

    control: Sequence[Measures]
    treated: Sequence[Measures]
    is_randomised: bool = True

    def __post_init__(self) -> None:
        self.metrics = {name: self._measure(metric) for name, metric in METRICS.items()}

    def total(self, field: str) -> float:
        """Sums a field of Measures over both sides."""
        return sum(map(attrgetter(field), (*self.control, *self.treated)))

    @property
    def verdict(self) -> Verdict:
        if min(len(self.control), len(self.treated)) < FEWEST_CONVERSATIONS:
            return Verdict.TOO_LITTLE
        if self.total("input") == self.total("full_input"):
            return Verdict.NOTHING_CUT
        tokens = self.input_change
        reasks = self.metrics["reasks"].change
        if tokens and tokens.value < 0 and reasks and reasks.is_rise:
            return Verdict.OVER_TRIMS
        cost = self.cost_change
        if cost is None or cost.low is None or self._lacks_prices:
            return Verdict.UNPRICED
        if cost.is_rise:
            return Verdict.COSTS_MORE
        if cost.is_fall:
            return Verdict.SAVES
        return Verdict.UNCLEAR

    @property
    def input_change(self) -> Change | None:
        return self._best_estimate(plain_name="input", alike_name="alike_input")

    @property
    def cost_change(self) -> Change | None:
        return self._best_estimate(plain_name="cost_a_turn", alike_name="alike_cost")

    @property
    def _lacks_prices(self) -> bool:
        if self.total("unpriced_summaries"):
            return True
        return max(_unpriced_share(self.control), _unpriced_share(self.treated)) > _MOST_UNPRICED

    def _best_estimate(self, *, plain_name: str, alike_name: str) -> Change | None:
        """Returns the like-for-like change, unless the plain one shows that it is too hopeful.

        Like for like is sharper, but can't see a policy that makes replies longer.
        """
        plain = self.metrics[plain_name].change
        alike = self.metrics[alike_name].change
        if not plain or not alike or plain.low is None or plain.high is None or alike.low is None:
            return plain
        # Well outside, or two tests would double the verdicts that are due to chance.
        slack = (plain.high - plain.low) / 4
        is_dearer = plain.low - slack > alike.value
        output = self.metrics["output"].change
        can_be_the_policy = self.is_randomised or (output is not None and output.is_rise)
        return plain if is_dearer and can_be_the_policy else alike

    def _measure(self, metric: Metric) -> MetricResult:
        control = _ratio(self.control, metric)
        treated = _ratio(self.treated, metric)
        if not control or not treated:
            change = None
        elif metric.is_share:
            change = _difference(control, treated)
        else:
            change = _relative_change(control, treated)
        return MetricResult(
            control=control.value if control else None,
            treated=treated.value if treated else None,
            change=change,
        )


def _unpriced_share(side: Sequence[Measures]) -> float:
    return sum(1 for measures in side if measures.unpriced_calls) / len(side)


def _ratio(side: Sequence[Measures], metric: Metric) -> Ratio | None:
    if metric.is_money:
        side = [measures for measures in side if not measures.unpriced_calls]
    pairs = map(attrgetter(metric.numerator, metric.denominator), side)
    return estimate_ratio([(top, bottom) for top, bottom in pairs if bottom])


def _margin(variance: float, old: Ratio, new: Ratio) -> float | None:
    """Returns half the width of the 95% interval, or None with too few conversations."""
    size = min(old.size, new.size)
    if size < FEWEST_CONVERSATIONS:
        return None
    return (Z_95 + 2.5 / (size - 1)) * math.sqrt(variance)  # Student's t, to two places.


def _difference(old: Ratio, new: Ratio) -> Change:
    value = new.value - old.value
    margin = _margin(old.variance + new.variance, old, new)
    if margin is None:
        return Change(value)
    return Change(value, low=value - margin, high=value + margin)


def _relative_change(old: Ratio, new: Ratio) -> Change | None:
    """Returns new / old - 1, with an interval that is taken on a logarithmic scale."""
    if not old.value or not new.value:
        return None
    ratio = new.value / old.value
    margin = _margin(old.variance / old.value**2 + new.variance / new.value**2, old, new)
    if margin is None:
        return Change(ratio - 1)
    return Change(ratio - 1, low=ratio * math.exp(-margin) - 1, high=ratio * math.exp(margin) - 1)
