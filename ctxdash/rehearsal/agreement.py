"""How often trimmed answers agree with full ones, against how often two full ones do.

benchmarks/rehearsal_verdicts.py measures how often the verdict is wrong.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from ctxdash.lib.ratios import estimate_ratio, students_t

MARGIN = 0.1  # "No worse" rules out the loss of this share of the full answers' own agreement.
FEWEST_CONVERSATIONS = 20  # For "no worse". Fewer can easily miss a kind that trimming breaks.
LEAST_FULL_AGREEMENT = 0.3  # Below it, the answers are mostly chance, with or without a cut.
_FEWEST_FOR_AN_INTERVAL = 3


class Verdict(StrEnum):
    NO_WORSE = "no_worse"
    WORSE = "worse"
    TOO_FEW = "too_few_calls"


@dataclass(frozen=True)
class Score:
    """One rehearsed call."""

    conversation: int
    trimmed: float  # The share of the two full answers that the trimmed one agrees with.
    full: float  # 1 if the full answers agree with each other.
    is_fine: bool | None = None  # A person's mark on the trimmed answer.


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # At 95%; None with too few conversations.
    high: float | None = None


@dataclass(frozen=True)
class Agreement:
    calls: int
    conversations: int
    trimmed: Estimate
    full: Estimate
    difference: Estimate  # Trimmed, less full.

    @property
    def margin(self) -> float:
        """The widest shortfall that "no worse" allows."""
        return MARGIN * self.full.value

    @property
    def is_mostly_chance(self) -> bool:
        return self.full.value < LEAST_FULL_AGREEMENT

    @property
    def verdict(self) -> Verdict:
        _value, low, high = self.difference
        if low is None or high is None:
            return Verdict.TOO_FEW
        if high < 0:
            return Verdict.WORSE
        if self.conversations < FEWEST_CONVERSATIONS or self.is_mostly_chance:
            return Verdict.TOO_FEW
        return Verdict.NO_WORSE if low > -self.margin else Verdict.TOO_FEW


def agreement_of(scores: Sequence[Score]) -> Agreement | None:
    """Sums up the scores as they stand, taking no account of marks. None if there are none."""
    if not scores:
        return None
    return Agreement(
        calls=len(scores),
        conversations=len({score.conversation for score in scores}),
        trimmed=_estimate(scores, lambda score: score.trimmed, lowest=0),
        full=_estimate(scores, lambda score: score.full, lowest=0),
        difference=_estimate(scores, lambda score: score.trimmed - score.full, lowest=-1),
    )


def with_marks(scores: Sequence[Score]) -> list[Score]:
    """Counts a call that is marked fine as agreeing throughout, and one marked not fine as a loss.

    The full answers' chance differences offset the trimmed answers'. So for each loss that a
    person forgives, as much of that offset is forgiven too, or it would go on to hide a real loss.
    """
    forgiven = sum(max(0, score.full - score.trimmed) for score in scores if score.is_fine)
    offset = sum(_offset(score) for score in scores if score.is_fine is None)
    share = min(1, forgiven / offset) if offset else 0
    marked = []
    for score in scores:
        if score.is_fine is None:
            marked.append(replace(score, full=score.full + share * _offset(score)))
        else:
            marked.append(replace(score, trimmed=float(score.is_fine), full=1))
    return marked


def _offset(score: Score) -> float:
    return max(0, score.trimmed - score.full)


def _estimate(scores: Sequence[Score], value_of: Callable[[Score], float], lowest: int) -> Estimate:
    """Averages a value that runs from `lowest` to 1, with the conversation as the unit.

    A sample in which every call agrees has no spread, and yet proves little. So each end of the
    interval is worked out with one more conversation, at that extreme.
    """
    by_conversation = defaultdict(list)
    for score in scores:
        by_conversation[score.conversation].append(value_of(score))
    pairs = [(sum(values), float(len(values))) for values in by_conversation.values()]
    mean = sum(total for total, _calls in pairs) / len(scores)
    if len(pairs) < _FEWEST_FOR_AN_INTERVAL:
        return Estimate(mean)
    weight = math.sqrt(len(scores) / len(pairs))  # Between one call and a usual conversation.

    def end(extreme: int, direction: int) -> float:
        ratio = estimate_ratio([*pairs, (extreme * weight, weight)])
        assert ratio is not None
        return ratio.value + direction * students_t(len(pairs) - 1) * math.sqrt(ratio.variance)

    return Estimate(mean, low=max(lowest, end(lowest, -1)), high=min(1, end(1, 1)))
