"""A finished sweep, as a chart of cost against recall and a map of the thresholds."""

from dataclasses import dataclass
from typing import Any

from ctxdash.dashboard.tune.controls import link_to
from ctxdash.lib.i18n import _
from ctxdash.trim import Policy
from ctxdash.tune.recommendation import MAX_TURNS, SUMMARY_AT, Point, Tuning, policy_of, recall_of


@dataclass
class Cell:
    share: float
    recall: float
    objection: str
    link: str
    is_active: bool
    is_recommended: bool

    @property
    def strength(self) -> int:
        """Of its colour: half the bill saved, or half again spent, is the strongest."""
        return round(min(1, abs(1 - self.share) * 2) * 55)


def scatter(tuning: Tuning, active: Policy, query: str) -> dict[str, Any]:
    def dot(point: Point) -> dict[str, Any]:
        policy = policy_of(point)
        return {
            "x": tuning.share(point),
            "y": recall_of(point),
            "strategy": policy.strategy,
            "name": policy.brief,
            "objection": tuning.objection(point),
            "link": link_to(policy, query),
        }

    points = [point for point in tuning.points if tuning.share(point) is not None]
    return {
        "dots": [dot(point) for point in points],
        "frontier": [dot(point) for point in tuning.frontier],
        "active": [dot(point) for point in points if str(policy_of(point)) == str(active)],
        "recommended": [dot(tuning.recommended)] if tuning.is_priced else [],
        "floor": tuning.min_recall,
        "measure": _("Share of today's bill")
        if tuning.is_priced
        else _("Share of today's input tokens"),
    }


def heat_map(tuning: Tuning, strategy: str, active: Policy, query: str) -> dict[str, Any]:
    by_policy = {str(policy_of(point)): point for point in tuning.points}

    def cell(max_turns: int, summary_at: int) -> Cell | None:
        policy = Policy(strategy, max_turns, summary_at) if summary_at > max_turns else None
        point = by_policy.get(str(policy))
        if policy is None or point is None or (share := tuning.share(point)) is None:
            return None
        below_floor = _("below the floor") if recall_of(point) < tuning.min_recall else ""
        objection = tuning.objection(point) or below_floor
        marks = str(policy) == str(active), point is tuning.recommended
        return Cell(share, recall_of(point), objection, link_to(policy, query), *marks)

    rows = [(turns, [cell(turns, at) for at in SUMMARY_AT]) for turns in MAX_TURNS]
    return {"strategy": strategy, "columns": SUMMARY_AT, "rows": rows}
