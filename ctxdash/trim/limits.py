"""Turns a policy's settings and a model's limit into the caps on one request."""

from ctxdash.prompts.input_limit import USABLE_ROOM_PCT, InputLimit
from ctxdash.trim.caps import NO_CAP, Caps
from ctxdash.trim.plan import Reason
from ctxdash.trim.policy import Policy


def caps_of(policy: Policy, limit: InputLimit) -> Caps:
    """Works out a policy's caps in our own tokens. The correction never loosens a stated cap."""
    messages = policy.max_messages or NO_CAP
    tokens = NO_CAP
    if policy.max_input_tokens:
        tokens = int(policy.max_input_tokens / max(1, limit.correction))
    if limit.tokens and policy.reads("budget_pct"):
        budget = limit.tokens * policy.budget_pct // 100
        if limit.room:
            budget = min(budget, limit.room * max(policy.budget_pct, USABLE_ROOM_PCT) // 100)
        budget_tokens = int(budget / limit.correction)
        if budget_tokens < tokens:
            return Caps(budget_tokens, messages, Reason.BUDGET)
    return Caps(tokens, messages, Reason.MAX_INPUT_TOKENS)
