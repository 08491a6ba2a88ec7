"""Estimates a ratio of two sums, such as cost over turns, from a sample of conversations."""

from collections.abc import Sequence
from typing import NamedTuple

Z_95 = 1.96


class Ratio(NamedTuple):
    value: float
    variance: float
    size: int  # The conversations behind it.


def estimate_ratio(pairs: Sequence[tuple[float, float]]) -> Ratio | None:
    """Divides the sum of the pairs' first numbers by that of their second; None if that is 0.

    Each pair is one conversation and one draw, since its calls resemble each other.
    """
    denominator = sum(bottom for _top, bottom in pairs)
    if not denominator:
        return None
    size = len(pairs)
    value = sum(top for top, _bottom in pairs) / denominator
    squares = sum((top - value * bottom) ** 2 for top, bottom in pairs)
    return Ratio(value, squares * size / max(1, size - 1) / denominator**2, size)


def students_t(degrees: float) -> float:
    """Returns the 97.5th percentile of Student's t, within 1%, by the Cornish-Fisher series."""
    return Z_95 + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3 + 1.59 / degrees**4
