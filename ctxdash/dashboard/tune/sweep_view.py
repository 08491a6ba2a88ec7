"""A finished sweep, as a chart of cost against recall and a map of the thresholds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxdash.dashboard.tune.controls import link_to
from ctxdash.lib.i18n import _
from ctxdash.replay.figures import Figures
from ctxdash.trim import Policy
from ctxdash.tune.candidates import MAX_TURNS, SUMMARY_AT
from ctxdash.tune.recommendation import Recommendation

_STRONGEST_COLOUR = 55  # Percent.


@dataclass
class HeatCell:
    share: float
    recall: float
    objection: str
    link: str
    is_active: bool
    is_recommended: bool

    @property
    def strength(self) -> int:
        """How strong its colour is. Half the bill saved, or half again spent, is the strongest."""
        return round(min(1, abs(1 - self.share) * 2) * _STRONGEST_COLOUR)


class HeatMap(NamedTuple):
    strategy: str
    columns: tuple[int, ...]  # Values of SUMMARY_AT.
    rows: list[tuple[int, list[HeatCell | None]]]  # Each with its MAX_TURNS.


def scatter(recommendation: Recommendation, active: Policy, query: str) -> dict[str, Any]:
    """Makes the data of the chart of cost against recall, for tune.js."""

    def dot(figures: Figures) -> dict[str, Any]:
        return {
            "x": recommendation.share(figures),
            "y": figures.recall,
            "strategy": figures.policy.strategy,
            "name": figures.policy.brief,
            "objection": recommendation.objection(figures),
            "link": link_to(figures.policy, query),
        }

    drawn = [each for each in recommendation.tried if recommendation.share(each) is not None]
    is_priced = recommendation.is_priced
    return {
        "dots": [dot(figures) for figures in drawn],
        "frontier": [dot(figures) for figures in recommendation.frontier],
        "active": [dot(figures) for figures in drawn if str(figures.policy) == str(active)],
        "recommended": [dot(recommendation.best)] if is_priced else [],
        "floor": recommendation.min_recall,
        "measure": _("Share of today's bill") if is_priced else _("Share of today's input tokens"),
    }


def heat_map(recommendation: Recommendation, strategy: str, active: Policy, query: str) -> HeatMap:
    by_policy = {str(figures.policy): figures for figures in recommendation.tried}

    def cell(max_turns: int, summary_at: int) -> HeatCell | None:
        if summary_at <= max_turns:
            return None
        policy = Policy(strategy, max_turns, summary_at, cache=recommendation.cache_setting)
        figures = by_policy.get(str(policy))
        if figures is None or (share := recommendation.share(figures)) is None:
            return None
        objection = recommendation.objection(figures)
        if not objection and figures.recall < recommendation.min_recall:
            objection = _("below the floor")
        return HeatCell(
            share=share,
            recall=figures.recall,
            objection=objection,
            link=link_to(policy, query),
            is_active=str(policy) == str(active),
            is_recommended=figures is recommendation.best,
        )

    rows = [(turns, [cell(turns, at) for at in SUMMARY_AT]) for turns in MAX_TURNS]
    return HeatMap(strategy, SUMMARY_AT, rows)
