"""Leaks in what is resent."""

from collections import Counter

from ctxdash.findings.finding import Finding, Sample, cost_of
from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import percent_down
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import positions_of
from ctxdash.replay import Report, Trace
from ctxdash.replay.outcome import saving_of
from ctxdash.trim import Policy

_POLICIES = [
    Policy("layered", 2, 6),
    Policy("layered", 8, 12),
    Policy("layered", 2, 6, max_input_tokens=32_000),
]
_LONG_CALLS, _LARGE_PROMPT = 8, 2000
_LARGE_RESULT, _LONG_AFTER = 1000, 5  # Tokens, and calls.
_NAMED = 3


def unbounded_history(sample: Sample, summary_model: str) -> Finding | None:
    growing = [trace for trace in sample.traces if _only_grows(trace)]
    if not growing:
        return None
    reports = (Report(policy, summary_model).add_all(growing) for policy in _POLICIES)
    best = max(reports, key=lambda r: (r.saving or 0, -r.total.tokens_after))
    if best.saving is not None and best.saving <= 0:
        return None
    finding = Finding("history", _("History grows without bound"), policy=best.policy)
    for trace, part in zip(growing, best.parts, strict=True):
        saving = 0 if best.saving is None else float(saving_of(part.tally))
        finding.add(trace, part.tally.tokens_before - part.tally.tokens_after, saving)
    peak = max(step.call.usage.input_tokens for trace in growing for step in trace.steps)
    finding.evidence = _(
        "{0} resent all their history on every call, up to {1} tokens. The saving is a replay of {2}, "
        "which keeps {3} of reused facts.",
        ngettext("{0} conversation", "{0} conversations", len(growing)),
        f"{peak:,}",
        best.policy.brief,
        percent_down(best.recall),
    )
    finding.advice = _(
        "{0} Find the cheapest policy on the Tune page.", sample.fixed_part_remark
    ).strip()
    return finding


def _only_grows(trace: Trace) -> bool:
    """It is long, and its last requests still hold every earlier turn."""
    if len(trace.steps) < _LONG_CALLS or any(step.call.cut_tokens for step in trace.steps):
        return False
    longest = max(trace.steps, key=lambda step: step.request.end)
    if longest.call.usage.input_tokens < _LARGE_PROMPT:
        return False
    return len(longest.request.outline.steps_between(0, longest.request.end)) >= 0.8 * (
        len(trace.steps) - 1
    )


def stale_results(sample: Sample) -> Finding | None:
    finding, tools, results = (
        Finding("results", _("Large tool results outstay their use")),
        Counter[str](),
        0,
    )
    for trace in sample.traces:
        if not any(m.kind == Kind.TOOL and m.tokens >= _LARGE_RESULT for m in trace.messages):
            continue
        last_used, stale = _last_uses(trace), set()
        for step in trace.steps:
            if not step.call.is_counted or step.call.cut_tokens:
                continue
            sizes, scale = step.request.outline.tokens_before, step.call.scale
            for at, position in enumerate(positions_of(step.call.ranges)):
                if step.number - last_used.get(position, step.number) > _LONG_AFTER:
                    tokens, start = (
                        trace.messages[position].tokens * scale,
                        (step.call.tool_tokens + sizes[at]) * scale,
                    )
                    finding.add(trace, tokens, cost_of(step, start, tokens))
                    tools[trace.messages[position].tool_names or "?"] += round(tokens)
                    stale.add(position)
        results += len(stale)
    finding.evidence = _(
        "{0} of {1} tokens or more were still sent over {2} calls after a reply last used them. Most came from {3}.",
        ngettext("{0} tool result", "{0} tool results", results),
        f"{_LARGE_RESULT:,}",
        _LONG_AFTER,
        ", ".join(n for n, _t in tools.most_common(_NAMED)),
    )
    finding.advice = _(
        "Have these tools return less, or use layered, which clears old results and pins their facts."
    )
    return finding


def _last_uses(trace: Trace) -> dict[int, int]:
    """For each large result: the last call whose reply repeated a fact of it, or else the first that read it."""
    large = {
        at: m
        for at, m in enumerate(trace.messages)
        if m.kind == Kind.TOOL and m.tokens >= _LARGE_RESULT
    }
    last: dict[int, int] = {}
    for step in trace.steps:
        needed = {need.key for need in step.needs}
        for position, message in large.items():
            is_sent = any(start <= position < stop for start, stop in step.call.ranges)
            if is_sent and (position not in last or not needed.isdisjoint(message.facts.kinds)):
                last[position] = step.number
    return last
