"""Plays a conversation's calls through the planner and prices each plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ctxdash.providers.usage import Usage
from ctxdash.replay.conversation import PreparedCall, PreparedConversation
from ctxdash.replay.rebuilding import kept_for_an_hour
from ctxdash.replay.reused_facts import ReusedFact, lost_facts
from ctxdash.trim.extractive import allowance
from ctxdash.trim.outline import Outline
from ctxdash.trim.pins import Pins
from ctxdash.trim.plan import Plan
from ctxdash.trim.planner import caps_of, make_plan
from ctxdash.trim.policy import Policy
from ctxdash.trim.state import State, Summary

SUMMARY_INSTRUCTION_TOKENS = 150  # Assumed for the prompt that asks a model for a summary.
_FULL = Policy("full")
_NEW_STATE = State()


@dataclass(slots=True)
class ReplayedCall:
    call: PreparedCall
    plan: Plan
    input_tokens: int
    cache_read_tokens: int
    # Money is a float only here, as a change to the exact bill: a sweep does this a million times.
    cost_change: float = 0.0  # Without any summary call.
    lost: Sequence[ReusedFact] = ()
    is_changed: bool = False
    summary_call: Usage | None = None

    @property
    def cost(self) -> Decimal | None:
        logged = self.call.stored.cost
        return None if logged is None else logged + dollars(self.cost_change)

    @property
    def summary_cost(self) -> Decimal | None:
        if self.summary_call is None:
            return Decimal(0)
        tariff = self.call.stored.summary_tariff
        return tariff.cost(self.summary_call) if tariff else None


def dollars(amount: float) -> Decimal:
    return Decimal(f"{amount:.10f}")


def can_replay(conversation: PreparedConversation, policy: Policy) -> bool:
    return conversation.has_text or not policy.spec.needs_text


def replay(
    conversation: PreparedConversation, policy: Policy, *, model_writes_summaries: bool = False
) -> list[ReplayedCall]:
    """Plans and prices each call. A conversation that lacks text which the policy needs is left as sent."""
    if not can_replay(conversation, policy):
        policy = _FULL
    caps = {limit: caps_of(policy, limit) for limit in conversation.limits}
    summarizer = _SummaryEstimator(policy, model_writes_summaries)
    results: list[ReplayedCall] = []
    for call in conversation.calls:
        earlier = None if call.follows is None else results[call.follows].plan
        state = earlier.state if earlier else _NEW_STATE
        summarizer.outline = call.request.outline
        plan = make_plan(call.request, policy, caps[call.stored.limit], state, summarizer.fold)
        if plan.cuts or plan.cleared or (earlier and (earlier.cuts or earlier.cleared)):
            result = _priced(call, plan, earlier)
            result.summary_call = summarizer.unbilled_call
            summarizer.unbilled_call = None
        else:
            usage = call.stored.usage
            result = ReplayedCall(call, plan, usage.input_tokens, usage.cache_read_tokens)
        results.append(result)
    return results


class _SummaryEstimator:
    """Stands in for the summariser. With no text, it takes a summary to fill its allowance."""

    outline: Outline

    def __init__(self, policy: Policy, by_model: bool) -> None:
        self.policy = policy
        self.by_model = by_model
        self.unbilled_call: Usage | None = None

    def fold(self, previous: Summary, start: int, stop: int, pins: Pins) -> Summary:
        folded = self.outline.history_tokens(start, stop)
        size = allowance(self.policy, previous.allowance, folded, by_model=self.by_model)
        if self.by_model:
            self.unbilled_call = Usage(SUMMARY_INSTRUCTION_TOKENS + previous.tokens + folded, size)
        return Summary(tokens=size, allowance=size)


def _priced(call: PreparedCall, plan: Plan, earlier: Plan | None) -> ReplayedCall:
    """Prices a call whose own prompt, or the cached one before it, the policy has changed."""
    stored = call.stored
    logged = stored.usage
    tokens = max(0, logged.input_tokens + round((plan.tokens - call.request.tokens) * stored.scale))
    read, written = call.cache.read_and_written(tokens, plan, earlier)
    change = 0.0
    if stored.tariff and call.markup:
        for_an_hour = kept_for_an_hour(written, logged) if written else 0
        price = stored.tariff.quick_cost(tokens, logged.output_tokens, read, written, for_an_hour)
        change = (price - call.list_price) * call.markup
    lost = lost_facts(call.reused_facts, plan) if call.reused_facts else ()
    return ReplayedCall(call, plan, tokens, read, change, lost, is_changed=True)
