"""95% intervals for the change in a ratio of sums, with the conversation as the unit.

A few long conversations often make most of a bill, and a sample may hold none of them. The
textbook interval is then far too narrow. So the variance is the jackknife's, and the interval
allows for how far one more very long conversation would move the result.
benchmarks/savings_coverage.py measures how often these intervals hold the truth.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ctxdash.lib.ratios import students_t

FEWEST_CONVERSATIONS = 20  # On each side.
_ROUNDING = 1e-9
_FEWEST_DEGREES = 2  # Below this, the series for Student's t fails.
_GIANT_PER_LARGEST = 3  # The most that an unseen conversation is taken to outweigh the largest.
_STEEPEST_TREND = 1  # A ratio is taken to change no faster than its conversation's weight.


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

    def widened(self, share: float) -> "Change":
        """Allows for a relative change's ratio being off by that share, besides chance."""
        if self.low is None or self.high is None:
            return self
        low = (1 + self.low) / (1 + share) - 1
        high = (1 + self.high) * (1 + share) - 1
        return Change(self.value, low, high)


class SideRatio(NamedTuple):
    value: float
    variance: float
    pairs: Sequence[tuple[float, float]]  # A conversation's top, and its bottom or weight.

    @property
    def size(self) -> int:
        return len(self.pairs)

    @property
    def weights(self) -> list[float]:
        return [bottom for _top, bottom in self.pairs]

    @property
    def effective_size(self) -> float:
        """How many conversations of equal weight these are worth."""
        return sum(self.weights) ** 2 / sum(weight**2 for weight in self.weights)


def side_ratio(pairs: Sequence[tuple[float, float]]) -> SideRatio | None:
    """Divides the sum of the pairs' first numbers by that of their second, which are positive."""
    if not pairs:
        return None
    size = len(pairs)
    total = sum(bottom for _top, bottom in pairs)
    value = sum(top for top, _bottom in pairs) / total
    # How far the ratio moves when each conversation is left out.
    moves = [(top - value * bottom) / (total - bottom) for top, bottom in pairs if bottom < total]
    return SideRatio(
        value=value,
        variance=sum(move**2 for move in moves) * (size - 1) / size,
        pairs=pairs,
    )


def difference(old: SideRatio, new: SideRatio) -> Change:
    value = new.value - old.value
    if min(old.size, new.size) < FEWEST_CONVERSATIONS:
        return Change(value)
    margin = _margin(old.variance + new.variance, min(old.effective_size, new.effective_size))
    return Change(value, low=value - margin, high=value + margin)


def relative_change(old: SideRatio, new: SideRatio) -> Change | None:
    """Returns new / old - 1, with an interval that is taken on a logarithmic scale."""
    if not old.value or not new.value:
        return None
    ratio = new.value / old.value
    if min(old.size, new.size) < FEWEST_CONVERSATIONS:
        return Change(ratio - 1)
    old_variance = old.variance / old.value**2
    new_variance = new.variance / new.value**2
    # Dollars saved rest on what the new side's own conversations would have cost the old way.
    # That varies as the old side does, however steady the policy makes them.
    new_variance = max(new_variance, old_variance * old.size / new.size)
    margin = _margin(old_variance + new_variance, min(old.size, new.size))
    giant = _giant_weight([*old.weights, *new.weights])
    shifts = (-_shift_by_giant(old, giant), _shift_by_giant(new, giant))
    below = math.hypot(margin, sum(shift for shift in shifts if shift < 0))
    above = math.hypot(margin, sum(shift for shift in shifts if shift > 0))
    return Change(ratio - 1, low=ratio * math.exp(-below) - 1, high=ratio * math.exp(above) - 1)


def _giant_weight(weights: Sequence[float]) -> float:
    """Guesses the weight of a conversation that the sample missed. Even traffic has no giants."""
    largest = max(weights)
    return largest * min(_GIANT_PER_LARGEST, largest / statistics.median(weights))


def _shift_by_giant(side: SideRatio, giant: float) -> float:
    """Returns how far the logarithm of a side's ratio would move with one more conversation.

    Its weight is `giant`, and its ratio carries on the side's trend from light to heavy ones.
    """
    pairs = [(top, bottom) for top, bottom in side.pairs if top > 0]
    weights = [bottom for _top, bottom in pairs]
    log_weights = [math.log(weight) for weight in weights]
    centre = statistics.fmean(log_weights, weights)
    spread = covariance = 0.0
    for (top, bottom), log_weight in zip(pairs, log_weights, strict=True):
        spread += bottom * (log_weight - centre) ** 2
        covariance += bottom * (log_weight - centre) * math.log(top / bottom / side.value)
    total = sum(side.weights)
    if spread < _ROUNDING * total:
        return 0
    trend = min(max(covariance / spread, -_STEEPEST_TREND), _STEEPEST_TREND)
    giant_against_side = math.exp(trend * (math.log(giant) - centre))
    return math.log((total + giant * giant_against_side) / (total + giant))


def _margin(variance: float, size: float) -> float:
    """Returns half the width of the interval, for a smaller side of that size."""
    return students_t(max(size - 1, _FEWEST_DEGREES)) * math.sqrt(variance)
