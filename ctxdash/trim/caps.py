"""The caps, and the cuts that bring a plan within them."""

import sys
from bisect import bisect_left
from dataclasses import dataclass

from ctxdash.trim.plan import Plan, Reason, Request
from ctxdash.trim.policy import STRATEGIES, Policy

NO_CAP = sys.maxsize


@dataclass(slots=True)
class Caps:
    tokens: int
    messages: int
    token_reason: Reason

    @classmethod
    def of(cls, policy: Policy, input_limit: int | None, correction: float = 1) -> "Caps":
        """`correction` is the provider's tokens for each of ours. It never loosens a stated cap."""
        stated, messages = policy.max_input_tokens, policy.max_messages or NO_CAP
        tokens = int(stated / max(1, correction)) if stated else NO_CAP
        if input_limit and "budget_pct" in STRATEGIES[policy.strategy]:
            budget = int(input_limit * policy.budget_pct // 100 / correction)
            if budget < tokens:
                return cls(budget, messages, Reason.BUDGET)
        return cls(tokens, messages, Reason.MAX_INPUT_TOKENS)

    def broken_by(self, plan: Plan) -> bool:
        return plan.tokens > self.tokens or plan.message_count > self.messages


def least(request: Request) -> tuple[int, int]:
    """Tokens and messages that are always sent: the system's, the user's last, the latest step."""
    outline, opening = request.outline, request.opening
    stretches = ((0, max(0, opening)), (opening + 1, request.last_step))
    return (
        request.tokens - sum(outline.history_tokens(*stretch) for stretch in stretches),
        request.end - sum(outline.history_count(*stretch) for stretch in stretches),
    )


def fit(plan: Plan, caps: Caps, first_turn: int) -> None:
    """Drops the oldest turns from `first_turn` on, then the current turn's oldest steps."""
    request = plan.request
    starts, turn = request.outline.turn_starts, request.turn
    plan.stable_since = turn
    if turn >= 0:
        start = request.outline.turn_start(first_turn)
        stop, reason = _enough(plan, caps, start)
        kept_turn = bisect_left(starts, stop, 0, turn)
        if kept_turn < turn:
            plan.drop(start, starts[kept_turn], reason)
            return
        if first_turn >= turn or not _keep_end_of_previous_turn(plan, caps, start):
            plan.drop(start, starts[turn], reason)
    if caps.broken_by(plan):
        drop_steps(plan, caps, request.opening + 1, request.end)


def drop_steps(plan: Plan, caps: Caps, start: int, end: int) -> None:
    """The oldest between two positions, but never the last."""
    if len(steps := plan.request.outline.steps_between(start, end)) > 1:
        stop, reason = _enough(plan, caps, steps[0])
        plan.drop(steps[0], steps[min(bisect_left(steps, stop), len(steps) - 1)], reason)


def _enough(plan: Plan, caps: Caps, start: int) -> tuple[int, Reason]:
    """How far a cut from `start` must reach, and the cap that asks for that."""
    outline = plan.request.outline
    tokens, counts = outline.history_tokens_before, outline.history_count_before
    for_tokens = bisect_left(tokens, tokens[start] + plan.tokens - caps.tokens)
    for_messages = bisect_left(counts, counts[start] + plan.message_count - caps.messages)
    if for_tokens >= for_messages:
        return for_tokens, caps.token_reason
    return for_messages, Reason.MAX_MESSAGES


def _keep_end_of_previous_turn(plan: Plan, caps: Caps, start: int) -> bool:
    """ "Yes, go ahead" means nothing alone, so a turn that is too long loses its early steps."""
    outline, opening = plan.request.outline, plan.request.opening
    previous = outline.turn_starts[plan.request.turn - 1]
    steps = outline.steps_between(previous, opening)
    if caps.tokens == NO_CAP or len(steps) < 2:
        return False
    stretches = ((start, previous), (steps[0], steps[-1]))
    tokens = plan.tokens - sum(outline.history_tokens(*stretch) for stretch in stretches)
    messages = plan.message_count - sum(outline.history_count(*stretch) for stretch in stretches)
    if tokens > caps.tokens or messages > caps.messages:
        return False
    plan.drop(start, previous, caps.token_reason)
    drop_steps(plan, caps, previous, opening)
    return True
