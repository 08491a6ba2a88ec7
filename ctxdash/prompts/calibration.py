"""How far a provider's count of a prompt is from ours."""

import statistics
from collections.abc import Sequence

SAMPLES = 100  # How many are kept for a model.
_FEWEST_SAMPLES = 3
_MOST_SCATTER = 0.15  # The median distance of a ratio from the usual one, as a share of it.
_LOWEST_RATIO = 0.5
_HIGHEST_RATIO = 2.0

Samples = Sequence[list[int]]  # Each is a call's estimated and reported tokens, as stored.


def median_error(samples: Samples) -> float:
    """Returns our estimate's median relative error, which is negative when it is too low."""
    return statistics.median(estimated / reported - 1 for estimated, reported in samples)


def correction(samples: Samples) -> float:
    """Returns the reported tokens for each estimated one, or 1 if the calls don't agree on a ratio.

    Only the longer half count: a budget binds long prompts, and in short ones a chat
    template's fixed overhead would pass for a ratio.
    """
    if len(samples) < _FEWEST_SAMPLES:
        return 1.0
    longest = sorted(samples, reverse=True)[: max(_FEWEST_SAMPLES, len(samples) // 2)]
    ratios = [reported / estimated for estimated, reported in longest]
    usual = statistics.median(ratios)
    scatter = statistics.median(abs(ratio / usual - 1) for ratio in ratios)
    if scatter <= _MOST_SCATTER and _LOWEST_RATIO <= usual <= _HIGHEST_RATIO:
        return round(usual, 2)
    return 1.0
