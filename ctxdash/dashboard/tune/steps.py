"""A recommendation as two steps to take: caching, which loses nothing, and then trimming."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ctxdash.dashboard.tune.controls import is_live, link_to, policy_fields
from ctxdash.replay.figures import Figures
from ctxdash.replay.report import range_remark
from ctxdash.store.models import ProjectPolicy
from ctxdash.tune.recommendation import Recommendation, shares_kept


@dataclass
class Step:
    figures: Figures
    cost_before: Decimal  # With the steps before it taken.
    cost_after: Decimal
    cost_range: tuple[Decimal, Decimal] | None
    share: float  # Of the baseline, that is left.
    gain: str  # The share of the baseline that this step saves, in words.
    gain_after_rereads: str
    reread_cost: Decimal
    kept: str
    range_remark: str
    link: str
    fields: dict[str, Any]
    is_live: bool


@dataclass
class Steps:
    """A step is None where it would save nothing."""

    baseline: Decimal
    caching: Step | None
    trimming: Step | None
    marks_were_tried: bool
    fields_to_rehearse: dict[str, Any]  # Of a deeper cut that waits for a rehearsal, if any.


def steps_of(recommendation: Recommendation, active: ProjectPolicy, query: str) -> Steps:
    def step(figures: Figures, earlier: Figures) -> Step | None:
        if figures is earlier:
            return None
        return Step(
            figures=figures,
            cost_before=_cost(earlier),
            cost_after=_cost(figures),
            cost_range=_cost_range(figures),
            share=recommendation.share(figures) or 0,
            gain=recommendation.share_gained(figures, earlier),
            gain_after_rereads=recommendation.share_gained_after_rereads(figures, earlier),
            reread_cost=Decimal(str(figures.rereads.cost_usd or 0)),
            kept=shares_kept(figures),
            range_remark=range_remark(figures),
            link=link_to(figures.policy, query),
            fields=policy_fields(figures.policy),
            is_live=is_live(figures.policy, active),
        )

    deeper = recommendation.worth_rehearsing
    return Steps(
        baseline=_cost(recommendation.full),
        caching=step(recommendation.lossless, recommendation.full),
        trimming=step(recommendation.best, recommendation.lossless),
        fields_to_rehearse=policy_fields(deeper.policy) if deeper else {},
        marks_were_tried=any(
            each.policy.cache != "off" and not each.policy.spec.trims
            for each in recommendation.tried
        ),
    )


def _cost(figures: Figures) -> Decimal:
    return Decimal(str(figures.after.cost_usd or 0))


def _cost_range(figures: Figures) -> tuple[Decimal, Decimal] | None:
    if figures.cost_range is None:
        return None
    return Decimal(str(figures.cost_range.low_usd)), Decimal(str(figures.cost_range.high_usd))
