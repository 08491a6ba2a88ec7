"""Plays a conversation's calls through the planner and prices each plan."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from ctxdash import runs
from ctxdash.replay.caching import USUAL_CACHE_MINIMUM, replayed_usage
from ctxdash.replay.traffic import Replayed, StoredMessage, TracedCall
from ctxdash.trim.outline import Outline
from ctxdash.trim.plan import Request, make_plan
from ctxdash.trim.policy import Policy
from ctxdash.trim.rolling import State, Summary
from ctxdash.usage import Usage

SUMMARY_INSTRUCTION_TOKENS = 150  # Assumed for the prompt that asks a model for a summary.


def replay_conversation(
    messages: Sequence[StoredMessage],
    calls: Sequence[TracedCall],
    policy: Policy,
    *,
    model_writes_summaries: bool = False,
) -> list[Replayed]:
    """`messages` are the conversation's, by position; `calls` are in the order they were made."""
    reads = (call.usage.cache_read_tokens for call in calls if call.usage.cache_read_tokens)
    cache_minimum = min(USUAL_CACHE_MINIMUM, min(reads, default=USUAL_CACHE_MINIMUM))
    results: list[Replayed] = []
    by_reply: dict[int | None, Replayed] = {}
    for call, request in zip(calls, _requests(messages, calls), strict=True):
        base = _base(call, request, results, by_reply)
        result = _replay(call, request, base, policy, cache_minimum)
        if result.summary_call and model_writes_summaries:
            tariff = call.summary_tariff
            result.summary_cost = tariff.cost(result.summary_call) if tariff else None
        else:
            result.summary_call = None
        results.append(result)
        by_reply[call.reply] = result
    return results


def _requests(messages: Sequence[StoredMessage], calls: Sequence[TracedCall]) -> Iterator[Request]:
    """Working backward lets all the calls along one history share its longest outline."""
    requests = []
    outlined: runs.Runs = []
    outline = Outline([])
    for call in reversed(calls):
        length = runs.length_of(call.runs)
        if runs.common_prefix(call.runs, outlined) < length:
            outlined, outline = (
                call.runs,
                Outline(messages[p] for p in runs.positions_of(call.runs)),
            )
        requests.append(Request(outline, length, call.tool_tokens, call.input_limit))
    return reversed(requests)


def _base(
    call: TracedCall,
    request: Request,
    results: list[Replayed],
    by_reply: dict[int | None, Replayed],
) -> Replayed | None:
    """The call that this one follows on from: the one before, unless calls interleave."""
    if not results:
        return None
    options = [results[-1]]
    if (last_step := request.outline.last_step_before(request.end)) is not None:
        position = runs.first(call.runs, last_step + 1)[-1][1] - 1
        options.append(by_reply.get(position, results[-1]))
    if options[0] is options[-1]:
        return options[0]
    return max(options, key=lambda option: runs.common_prefix(call.runs, option.call.runs))


def _replay(
    call: TracedCall, request: Request, base: Replayed | None, policy: Policy, cache_minimum: int
) -> Replayed:
    summary_calls = []

    def fold(previous: Summary, start: int, stop: int) -> Summary:
        # Without the text, assume that the summary grows with its source, up to the cap.
        source = previous.tokens + request.outline.history_tokens(start, stop)
        size = min(source, policy.summary_max_tokens)
        summary_calls.append(Usage(SUMMARY_INSTRUCTION_TOKENS + source, size))
        return Summary(tokens=size)

    plan = make_plan(request, policy, base.plan.state if base else State(), fold)
    usage = replayed_usage(call, plan, base, cache_minimum)
    return Replayed(call, plan, usage, _cost(call, usage), next(iter(summary_calls), None))


def _cost(call: TracedCall, usage: Usage) -> Decimal | None:
    if usage == call.usage or call.cost is None or call.tariff is None:
        return call.cost
    if not call.cost_is_reported:
        return call.tariff.cost(usage)
    # Start from the bill, so that a reseller's margin or discount carries over.
    listed = call.tariff.cost(call.usage)
    return call.cost * call.tariff.cost(usage) / listed if listed else call.cost
