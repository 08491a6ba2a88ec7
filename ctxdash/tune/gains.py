"""Whether one policy's forecast beats another's by enough, and surely enough, to act on."""

from ctxdash.replay.figures import Figures

_LEAST_GAIN = 0.01  # Of the baseline. A forecast is not as exact as that.


def clearly_beats(figures: Figures, other: Figures) -> bool:
    """Tells whether it is the cheaper after re-reads, as forecast and at both ranges' dear ends."""
    if (
        not figures.before.cost_usd
        or figures.after.cost_usd is None
        or other.after.cost_usd is None
    ):
        return False
    likely_gain = likely_share(other) - likely_share(figures)
    sure_gain = highest_share(other) - highest_share(figures)
    return min(likely_gain, sure_gain) >= _LEAST_GAIN


def likely_share(figures: Figures) -> float:
    """Gives a forecast with its re-reads, as a share of the baseline."""
    return _share_with_rereads(figures, figures.after.cost_usd)


def highest_share(figures: Figures) -> float:
    """Gives the dear end of a forecast with its re-reads, as a share of the baseline."""
    return _share_with_rereads(figures, figures.highest_cost_usd)


def _share_with_rereads(figures: Figures, cost: float | None) -> float:
    baseline = figures.before.cost_usd
    if not baseline:
        return 1.0
    return round(((cost or 0) + (figures.rereads.cost_usd or 0)) / baseline, 6)
