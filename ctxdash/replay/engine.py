"""Plays a conversation's calls through the planner and prices each plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ctxdash.providers.usage import Usage
from ctxdash.replay import reused_facts
from ctxdash.replay.conversation import Step, Trace
from ctxdash.trim.caps import Caps
from ctxdash.trim.extractive import allowance
from ctxdash.trim.outline import Outline
from ctxdash.trim.pins import Pins
from ctxdash.trim.plan import Plan
from ctxdash.trim.planner import make_plan
from ctxdash.trim.policy import Policy
from ctxdash.trim.state import State, Summary

SUMMARY_INSTRUCTION_TOKENS = 150  # Assumed for the prompt that asks a model for a summary.
_FULL = Policy("full")


@dataclass(slots=True)
class Replayed:
    step: Step
    plan: Plan
    input_tokens: int
    cache_read_tokens: int
    # Money is a float only here, as a change to the exact bill: a sweep does this a million times.
    cost_change: float = 0.0  # Without any summary call.
    lost: Sequence[reused_facts.Need] = ()
    is_changed: bool = False
    summary_call: Usage | None = None

    @property
    def cost(self) -> Decimal | None:
        logged = self.step.call.cost
        return None if logged is None else logged + dollars(self.cost_change)

    @property
    def summary_cost(self) -> Decimal | None:
        if self.summary_call is None:
            return Decimal(0)
        tariff = self.step.call.summary_tariff
        return tariff.cost(self.summary_call) if tariff else None


def dollars(amount: float) -> Decimal:
    return Decimal(f"{amount:.10f}")


def can_replay(trace: Trace, policy: Policy) -> bool:
    return trace.has_text or policy.strategy != "selective"


def replay(trace: Trace, policy: Policy, *, model_writes_summaries: bool = False) -> list[Replayed]:
    """A trace with too little detail for the policy is left as it was sent."""
    policy = policy if can_replay(trace, policy) else _FULL
    caps = {room: Caps.of(policy, *room) for room in trace.rooms}
    folder, start = _Folder(policy, model_writes_summaries), State()
    fold = folder.fold
    results: list[Replayed] = []
    for step in trace.steps:
        cached = None if step.base is None else results[step.base].plan
        folder.outline, state = step.request.outline, cached.state if cached else start
        plan = make_plan(step.request, policy, caps[step.call.room], state, fold)
        if plan.cuts or plan.cleared or (cached and (cached.cuts or cached.cleared)):
            result = _trimmed(step, plan, cached)
            if folder.call:
                result.summary_call, folder.call = folder.call, None
        else:
            usage = step.call.usage
            result = Replayed(step, plan, usage.input_tokens, usage.cache_read_tokens)
        results.append(result)
    return results


class _Folder:
    """Stands in for the summariser. With no text, it takes a summary to fill its allowance."""

    outline: Outline

    def __init__(self, policy: Policy, by_model: bool) -> None:
        self.policy, self.by_model = policy, by_model
        self.call: Usage | None = None

    def fold(self, previous: Summary, start: int, stop: int, pins: Pins) -> Summary:
        folded = self.outline.history_tokens(start, stop)
        size = allowance(self.policy, previous.allowance, folded, by_model=self.by_model)
        if self.by_model:
            self.call = Usage(SUMMARY_INSTRUCTION_TOKENS + previous.tokens + folded, size)
        return Summary(tokens=size, allowance=size)


def _trimmed(step: Step, plan: Plan, cached: Plan | None) -> Replayed:
    call = step.call
    logged = call.usage
    tokens = max(0, logged.input_tokens + round((plan.tokens - step.request.tokens) * call.scale))
    read, written = step.cache.replayed(tokens, plan, cached)
    change = 0.0
    if call.tariff and step.markup:
        for_an_hour = written and written * logged.cache_write_1h_tokens // (
            logged.cache_write_tokens or 1
        )
        listed = call.tariff.quick_cost(tokens, logged.output_tokens, read, written, for_an_hour)
        change = (listed - step.listed) * step.markup
    return Replayed(
        step,
        plan,
        tokens,
        read,
        change,
        reused_facts.lost(step.needs, plan) if step.needs else (),
        True,
    )
