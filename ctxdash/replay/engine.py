"""Plays a conversation's calls through the planner and prices each plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from ctxdash.prompts.copied_lines import CopiedLine
from ctxdash.providers.usage import Usage
from ctxdash.replay.caching.doubts import Doubt
from ctxdash.replay.caching.forecast import Forecast
from ctxdash.replay.caching.model import CacheUse
from ctxdash.replay.caching.prompt import Prompt
from ctxdash.replay.conversation import PreparedConversation
from ctxdash.replay.lost_lines import lost_lines, reread_cost
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.replay.reused_facts import ReusedFact, lost_facts
from ctxdash.trim.caching.placing import adds_marks, may_be_long_lived
from ctxdash.trim.extractive import allowance
from ctxdash.trim.limits import caps_of
from ctxdash.trim.outline import Outline
from ctxdash.trim.pins import Pins
from ctxdash.trim.plan import Plan
from ctxdash.trim.planner import make_plan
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
    lost_lines: Sequence[CopiedLine] = ()
    reread_cost: float = 0.0  # Of fetching those. It is no part of `cost_change`.
    is_changed: bool = False
    is_marked: bool = False  # The policy adds cache marks to it.
    summary_call: Usage | None = None
    # What the change would be instead if the cache behaves as each doubt fears or hopes.
    other_cost_changes: Mapping[Doubt, float] | None = None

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
    if policy.spec.needs_pieces and not conversation.has_pieces:
        return False
    return conversation.has_text or not policy.spec.needs_text


def replay(
    conversation: PreparedConversation, policy: Policy, *, model_writes_summaries: bool = False
) -> list[ReplayedCall]:
    """Plans and prices each call. A conversation that lacks what the policy needs is left as sent."""
    if not can_replay(conversation, policy):
        policy = _FULL
    caps = {limit: caps_of(policy, limit) for limit in conversation.limits}
    summarizer = _SummaryEstimator(policy, model_writes_summaries)
    pricer = _Pricer(conversation, policy)
    results: list[ReplayedCall] = []
    for call in conversation.calls:
        state = _NEW_STATE if call.follows is None else results[call.follows].plan.state
        earlier = None if call.cached_by is None else results[call.cached_by].plan
        summarizer.outline = call.request.outline
        request = call.request
        if policy.spec.times_its_cuts and _cache_has_expired(conversation, call, policy):
            request = replace(request, cache_has_expired=True)
        plan = make_plan(request, policy, caps[call.stored.limit], state, summarizer.fold)
        is_cut = plan.cuts or plan.cleared or (earlier and (earlier.cuts or earlier.cleared))
        if is_cut or adds_marks(policy, call.stored.cache_rules):
            result = pricer.priced(call, plan, earlier)
            result.summary_call = summarizer.unbilled_call
            summarizer.unbilled_call = None
        else:
            usage = call.stored.usage
            result = ReplayedCall(call, plan, usage.input_tokens, usage.cache_read_tokens)
        results.append(result)
    return results


def _cache_has_expired(
    conversation: PreparedConversation, call: PreparedCall, policy: Policy
) -> bool:
    marks = conversation.cache.likeliest.logged[call.number - 1].marks
    may_be_long = may_be_long_lived(policy, marks)
    return call.request.cache_prices.has_expired(call.gap, may_be_long=may_be_long)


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


class _Pricer:
    """Prices one conversation's plans, under each way that its cache may behave."""

    def __init__(self, conversation: PreparedConversation, policy: Policy) -> None:
        self._likeliest = Forecast(conversation.cache.likeliest, policy)
        self._others = {
            doubt: Forecast(model, policy) for doubt, model in conversation.cache.others.items()
        }

    def priced(self, call: PreparedCall, plan: Plan, earlier: Plan | None) -> ReplayedCall:
        """Prices a call whose own prompt or marks, or the prompt before it, the policy changes."""
        index = call.number - 1
        prompt = Prompt.of(call, plan, earlier)
        use = self._likeliest.cache_use(index, prompt)
        result = ReplayedCall(call, plan, prompt.tokens, use.read, _cost_change(call, prompt, use))
        result.is_changed = True
        result.is_marked = index in self._likeliest.marked
        if call.reused_facts:
            result.lost = lost_facts(call.reused_facts, plan)
        if call.stored.copied_lines:
            result.lost_lines = lost_lines(call.stored.copied_lines, plan)
        if result.lost_lines:
            result.reread_cost = reread_cost(call, result.lost_lines, prompt.tokens, use)
        if self._others:
            result.other_cost_changes = {
                doubt: _cost_change(call, prompt, forecast.cache_use(index, prompt))
                for doubt, forecast in self._others.items()
            }
        return result


def _cost_change(call: PreparedCall, prompt: Prompt, use: CacheUse) -> float:
    stored = call.stored
    if not stored.tariff or not call.markup:
        return 0.0
    price = stored.tariff.quick_cost(prompt.tokens, stored.usage.output_tokens, *use)
    return (price - call.list_price) * call.markup
