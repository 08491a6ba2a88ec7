"""The one implementation of each strategy."""

from collections.abc import Callable
from dataclasses import replace

from ctxdash.lib.i18n import gettext_noop
from ctxdash.trim.caps import Caps, fit, least
from ctxdash.trim.outline import between
from ctxdash.trim.plan import ACKNOWLEDGEMENT_TOKENS, HEADING_TOKENS, Plan, Reason, Request
from ctxdash.trim.policy import Policy
from ctxdash.trim.state import Fold, State, try_fold
from ctxdash.trim.strategies.layered import plan_layered
from ctxdash.trim.strategies.selective import plan_selective


def make_plan(request: Request, policy: Policy, caps: Caps, state: State, fold: Fold) -> Plan:
    if policy.strategy == "full":
        return Plan(request, state)
    was_edited = state.horizon and not state.holds_for(request.outline, request.end)
    if was_edited:
        state = State()
    strategy = _STRATEGIES[policy.strategy] if request.turn >= 0 else _plan_budget
    signed = request.outline.signed
    if signed and (in_turn := between(signed, request.opening, request.end)):
        first = _up_to(request, in_turn[0])
        plan = _extend(strategy(first, policy, caps, state, fold), request, caps)
    else:
        plan = strategy(request, policy, caps, state, fold)
    if was_edited:
        plan.was_restarted = True
    plan.over_budget = plan.tokens > caps.tokens or plan.message_count > caps.messages
    return plan


def _up_to(request: Request, end: int) -> Request:
    sizes = request.outline.tokens_before
    return replace(request, end=end, tokens=request.tokens - sizes[request.end] + sizes[end])


def _extend(plan: Plan, request: Request, caps: Caps) -> Plan:
    """A tool loop must send back its signed thinking, which is bound to all before it.

    So the loop keeps the plan under which it first thought.
    """
    plan.tokens += request.tokens - plan.request.tokens
    plan.message_count += request.end - plan.request.end
    plan.request = request
    if caps.broken_by(plan):
        plan.notices += (
            gettext_noop("This turn holds signed thinking, so nothing more is cut until it ends."),
        )
    return plan


def _plan_budget(request: Request, policy: Policy, caps: Caps, state: State, fold: Fold) -> Plan:
    plan = Plan(request, state)
    if request.tokens > caps.tokens or request.end > caps.messages:
        fit(plan, caps, 0)
    return plan


def _plan_window(request: Request, policy: Policy, caps: Caps, state: State, fold: Fold) -> Plan:
    plan, outline = Plan(request, state), request.outline
    first_turn = max(0, request.turn - policy.max_turns)
    plan.drop(outline.history_start, outline.turn_start(first_turn), Reason.WINDOW)
    if caps.broken_by(plan):
        fit(plan, caps, first_turn)
    return plan


def _plan_summary(request: Request, policy: Policy, caps: Caps, state: State, fold: Fold) -> Plan:
    outline, turn, failure = request.outline, request.turn, ""
    if turn - state.folded_turns > policy.summary_at:
        folded = turn - policy.max_turns
        state, failure = try_fold(state, outline, turn, folded, state.pins, fold)
        if not failure:
            state = state.cut(outline, turn, outline.turn_start(folded), folded_turns=folded)
    plan = Plan(request, state)
    plan.notices, plan.stable_since = (failure,) if failure else (), state.cut_turn
    plan.drop(outline.history_start, outline.turn_start(state.folded_turns), Reason.SUMMARY)
    size = HEADING_TOKENS + ACKNOWLEDGEMENT_TOKENS + state.summary.tokens
    if state.folded_turns:
        tokens, messages = plan.tokens, plan.message_count
        if tokens + size > caps.tokens or messages + 2 > caps.messages:
            tokens, messages = least(request)
        if tokens + size > caps.tokens or messages + 2 > caps.messages:
            plan.notices += (
                gettext_noop("The summary was left out: it doesn't fit within the caps."),
            )
            plan.stable_since = turn
        else:
            plan.add_notes(state.pins, state.summary)
    if caps.broken_by(plan):
        fit(plan, caps, state.folded_turns)
    return plan


_STRATEGIES: dict[str, Callable[[Request, Policy, Caps, State, Fold], Plan]] = {
    "window": _plan_window,
    "summary": _plan_summary,
    "budget": _plan_budget,
    "selective": plan_selective,
    "layered": plan_layered,
}
