"""How much of a trimmed prompt the provider would have served from its cache.

An ideal cache flatters every policy, so a replayed call is credited with the same share
of its reusable prefix that the provider really served on that call.
"""

from ctxdash import runs
from ctxdash.replay.traffic import Replayed, TracedCall
from ctxdash.trim.plan import Plan
from ctxdash.usage import Usage

USUAL_CACHE_MINIMUM = 1024  # Providers don't cache a shorter prefix, unless the log shows it.


def replayed_usage(
    call: TracedCall, plan: Plan, base: Replayed | None, cache_minimum: int
) -> Usage:
    """`base` is the earlier call whose prompt the cache holds."""
    logged = call.usage
    if not plan.cuts and not (base and base.plan.cuts):
        return logged
    tokens = max(0, logged.input_tokens + round((plan.tokens - plan.request.tokens) * call.scale))
    reusable_before, reusable_after = _reusable(call, plan, base)
    served = min(1.0, logged.cache_read_tokens / reusable_before) if reusable_before > 0 else 0.0
    read = min(tokens, round(served * reusable_after)) if reusable_after >= cache_minimum else 0
    written = (
        round(_share_written(logged, base) * (tokens - read)) if tokens >= cache_minimum else 0
    )
    written_1h = written * logged.cache_write_1h_tokens // max(1, logged.cache_write_tokens)
    return Usage(tokens, logged.output_tokens, read, written, written_1h, logged.reasoning_tokens)


def _share_written(logged: Usage, base: Replayed | None) -> float:
    """Of the tokens that weren't read from the cache, the share that was written to it."""
    for usage in (logged, base.call.usage if base else logged):
        if (missed := usage.input_tokens - usage.cache_read_tokens) > 0:
            return min(1.0, usage.cache_write_tokens / missed)
    return 0.0


def _reusable(call: TracedCall, plan: Plan, base: Replayed | None) -> tuple[float, float]:
    """Billed tokens that the prompt shares with the cached one, as logged and as trimmed."""
    outline = plan.request.outline
    unlogged = max(0.0, call.usage.input_tokens - plan.request.tokens * call.scale)
    preamble = unlogged + call.tool_tokens * call.scale
    if base is None:  # Other conversations keep the system prompt warm.
        before = after = outline.tokens_before[min(outline.history_start, plan.request.end)]
    elif base.call.tool_tokens != call.tool_tokens or base.call.model != call.model:
        return 0.0, 0.0
    else:
        shared = runs.common_prefix(call.runs, base.call.runs)
        before, after = outline.tokens_before[shared], _shared_tokens(plan, base.plan, shared)
    return preamble + before * call.scale, preamble + after * call.scale


def _shared_tokens(plan: Plan, earlier: Plan, shared: int) -> int:
    """Estimated tokens that two trimmed prompts open with. They had `shared` messages in common."""
    outline = plan.request.outline
    tokens = 0
    if plan.summary_tokens or earlier.summary_tokens:
        is_same = (plan.summary_tokens, plan.state.digest) == (
            earlier.summary_tokens,
            earlier.state.digest,
        )
        if not is_same or shared < outline.history_start:
            return outline.tokens_before[min(shared, outline.history_start)]
        tokens = plan.summary_tokens
    for stretch, other in zip(plan.kept(), earlier.kept(), strict=False):
        if stretch.start != other.start or stretch.start >= shared:
            break
        stop = min(stretch.stop, other.stop, shared)
        tokens += outline.tokens_before[stop] - outline.tokens_before[stretch.start]
        if stretch.stop != other.stop:
            break
    return tokens
