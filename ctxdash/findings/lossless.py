"""The cache setting that Tune would recommend, and what it does to each call."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxdash.replay import PreparedConversation, Report, replay
from ctxdash.replay.population import Population
from ctxdash.replay.report import range_remark
from ctxdash.trim import Policy
from ctxdash.tune.candidates import cache_settings
from ctxdash.tune.recommendation import Recommendation


class CallEffect(NamedTuple):
    read: int  # Tokens that the call would read from the cache.
    saving: float


class LosslessChoice(NamedTuple):
    policy: Policy
    forecast: str  # In Tune's words.
    effects: dict[tuple[PreparedConversation, int], CallEffect]  # By the call's number.
    # No live policy changed any call. Otherwise the saving counts from an estimate of the calls
    # as the app sent them, and some of it is had already.
    starts_from_the_bill: bool


def lossless_choice(
    conversations: Sequence[PreparedConversation], population: Population | None
) -> LosslessChoice | None:
    """Replays full history under each cache setting, as a sweep does. None if none saves."""
    settings = cache_settings(conversations)
    if not settings:
        return None
    reports = [
        Report(Policy("full", cache=setting), population=population).add_all(conversations)
        for setting in ("off", *settings)
    ]
    recommendation = Recommendation([report.figures() for report in reports])
    chosen = recommendation.lossless
    if chosen is recommendation.full:
        return None
    effects = {
        (conversation, result.call.number): CallEffect(
            read=result.cache_read_tokens, saving=-result.cost_change
        )
        for conversation in conversations
        for result in replay(conversation, chosen.policy)
    }
    return LosslessChoice(
        policy=chosen.policy,
        forecast=f"{recommendation.headline} {range_remark(chosen)}".strip(),
        effects=effects,
        starts_from_the_bill=not reports[0].total.rebuilt,
    )
