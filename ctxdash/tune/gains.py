"""Whether one policy's forecast beats another's by enough, and surely enough, to act on."""

from ctxdash.replay.figures import Figures

_LEAST_GAIN = 0.01  # Of the baseline. A forecast is not as exact as that.


def clearly_beats(figures: Figures, other: Figures) -> bool:
    """Tells whether it is the cheaper both as forecast and at the dear end of both ranges."""
    baseline = figures.before.cost_usd
    if not baseline or figures.after.cost_usd is None or other.after.cost_usd is None:
        return False
    likely_gain = (other.after.cost_usd - figures.after.cost_usd) / baseline
    sure_gain = highest_share(other) - highest_share(figures)
    return min(likely_gain, sure_gain) >= _LEAST_GAIN


def highest_share(figures: Figures) -> float:
    """Gives the dear end of a forecast, as a share of the baseline."""
    baseline = figures.before.cost_usd
    return round((figures.highest_cost_usd or 0) / baseline, 6) if baseline else 1.0
