"""How far a provider's count of a prompt is from ours."""

import statistics
from collections.abc import Sequence

SAMPLES = 100
_FEWEST = 3
_SCATTER = 0.15
_LOWEST, _HIGHEST = 0.5, 2.0

Samples = Sequence[list[int]]  # Estimated and reported tokens.


def median_error(samples: Samples) -> float:
    """Of our estimate; negative when it is too low."""
    return statistics.median(estimated / reported - 1 for estimated, reported in samples)


def correction(samples: Samples) -> float:
    """Reported tokens for each estimated one, or 1 if the calls don't agree on a ratio.

    Only the longer half count: a budget binds long prompts, and in short ones a chat
    template's fixed overhead would pass for a ratio.
    """
    if len(samples) < _FEWEST:
        return 1.0
    longest = sorted(samples, reverse=True)[: max(_FEWEST, len(samples) // 2)]
    ratios = [reported / estimated for estimated, reported in longest]
    usual = statistics.median(ratios)
    is_steady = statistics.median(abs(ratio / usual - 1) for ratio in ratios) <= _SCATTER
    return round(usual, 2) if is_steady and _LOWEST <= usual <= _HIGHEST else 1.0
