"""A finished sweep, as a chart of cost against recall and a map of the thresholds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxdash.dashboard.tune.controls import link_to
from ctxdash.lib.i18n import _
from ctxdash.lib.numbers import percent, percent_down
from ctxdash.replay.figures import Figures
from ctxdash.replay.report import range_remark
from ctxdash.trim import Policy
from ctxdash.tune.candidates import MAX_TURNS, SUMMARY_AT
from ctxdash.tune.recommendation import Recommendation

_STRONGEST_COLOUR = 55  # Percent.
_FAINTEST_WARNING = 12


@dataclass
class HeatCell:
    share: float
    share_to_beat: float  # The lossless choice's.
    recall: float
    name: str
    range_remark: str
    objection: str
    link: str
    is_active: bool
    is_recommended: bool

    @property
    def description(self) -> str:
        recall = _("{0} of reused facts", percent_down(self.recall))
        return "\n".join(filter(None, (self.name, recall, self.objection, self.range_remark)))

    @property
    def is_dearer(self) -> bool:
        return round(self.share - self.share_to_beat, 6) > 0

    @property
    def strength(self) -> int:
        """How strong its colour is. Half saved, or half again spent, is the strongest."""
        change = self.share / (self.share_to_beat or 1) - 1
        strength = round(min(1, abs(change) * 2) * _STRONGEST_COLOUR)
        return max(strength, _FAINTEST_WARNING) if self.is_dearer else strength


class HeatMap(NamedTuple):
    strategy: str
    columns: tuple[int, ...]  # Values of SUMMARY_AT.
    rows: list[tuple[int, list[HeatCell | None]]]  # Each with its MAX_TURNS.


@dataclass
class SweepView:
    recommendation: Recommendation
    active: Policy
    query: str
    advises: bool  # Whether the recommended policy is pointed out.

    def scatter(self) -> dict[str, Any]:
        """Makes the data of the chart of cost against recall, for tune.js."""
        recommendation = self.recommendation
        full, lossless, best = recommendation.full, recommendation.lossless, recommendation.best
        active = [each for each in recommendation.tried if self._is_active(each)]
        drawn = {str(each.policy): each for each in (full, *recommendation.contenders, *active)}
        has_two_steps = self.advises and lossless is not full and lossless is not best
        if recommendation.is_priced:
            measure = _("Share of the baseline")
        else:
            measure = _("Share of the input tokens")
        return {
            "dots": self._dots(drawn.values()),
            "frontier": self._dots(recommendation.frontier),
            "active": self._dots(active),
            "recommended": self._dots([best] if self.advises else []),
            "lossless": self._dots([lossless] if has_two_steps else []),
            "floor": recommendation.min_recall,
            "measure": measure,
        }

    def heat_map(self, strategy: str) -> HeatMap:
        rows = [
            (turns, [self._cell(strategy, turns, at) for at in SUMMARY_AT]) for turns in MAX_TURNS
        ]
        return HeatMap(strategy, SUMMARY_AT, rows)

    def _dots(self, policies: Iterable[Figures]) -> list[dict[str, Any]]:
        return [
            {
                "x": share,
                "y": figures.recall,
                "strategy": figures.policy.strategy,
                "name": figures.policy.brief,
                "range": _range_of_shares(figures),
                "objection": self.recommendation.objection(figures),
                "link": link_to(figures.policy, self.query),
            }
            for figures in policies
            if (share := self.recommendation.share(figures)) is not None
        ]

    def _cell(self, strategy: str, max_turns: int, summary_at: int) -> HeatCell | None:
        if summary_at <= max_turns:
            return None
        recommendation = self.recommendation
        figures = recommendation.contender_like(Policy(strategy, max_turns, summary_at))
        if figures is None or (share := recommendation.share(figures)) is None:
            return None
        objection = recommendation.objection(figures)
        if not objection and figures.recall < recommendation.min_recall:
            objection = _("below the floor")
        return HeatCell(
            share=share,
            share_to_beat=recommendation.share(recommendation.lossless) or 0,
            recall=figures.recall,
            name=figures.policy.brief,
            range_remark=range_remark(figures),
            objection=objection,
            link=link_to(figures.policy, self.query),
            is_active=self._is_active(figures),
            is_recommended=self.advises and figures is recommendation.best,
        )

    def _is_active(self, figures: Figures) -> bool:
        return str(figures.policy) == str(self.active)


def _range_of_shares(figures: Figures) -> str:
    """Gives a forecast's range without its reasons, which are too long for a chart's label."""
    cost_range = figures.cost_range
    baseline = figures.before.cost_usd
    if cost_range is None or not baseline:
        return ""
    low = percent(cost_range.low_usd / baseline)
    high = percent(cost_range.high_usd / baseline)
    return _("could be {0} to {1}", low, high)
