"""Leaks in what every call carries: the system prompt, tool schemas and retrieved chunks."""

from collections import Counter, defaultdict
from itertools import islice

from ctxdash.findings.finding import Finding, Sample, cost_of, saved_by_caching
from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import percent
from ctxdash.prompts.ranges import positions_of
from ctxdash.replay import Trace
from ctxdash.replay.conversation import Step

_FEWEST_CALLS = 5
_FEWEST_OFFERS, _SELDOM = 20, 0.01
_KEPT_CHUNKS, _USUAL_CHUNKS = 3, 4
_BULKY_CHUNKS = 500  # Tokens. Fewer are more often a list of references or results.
_NAMED = 8


def uncached_system_prompt(sample: Sample, threshold: int) -> Finding | None:
    """Estimated usage says nothing of the cache, and a conversation's first call may find it cold."""
    by_model: defaultdict[str, list[tuple[Trace, Step, float]]] = defaultdict(list)
    for trace, step in sample.steps():
        outline, call = step.request.outline, step.call
        opening = min(outline.history_start, step.request.end)
        chunks = sum(
            sum(trace.messages[p].chunks) for p in islice(positions_of(call.ranges), opening)
        )
        size = (outline.tokens_before[opening] - chunks) * call.scale
        if (
            size > threshold
            and not call.usage_is_estimated
            and (step.number > 1 or len(trace.steps) == 1)
        ):
            by_model[call.model].append((trace, step, size))
    finding, sizes, calls = Finding("system", _("A long system prompt isn't cached")), [], 0
    for rows in by_model.values():
        missed = [
            (t, s, size)
            for t, s, size in rows
            if (s.call.as_billed or s.call).usage.cache_read_tokens < size / 2
        ]
        if len(missed) >= max(_FEWEST_CALLS, len(rows) / 2):
            calls += len(rows)
            for trace, step, size in missed:
                finding.add(trace, size, saved_by_caching(step, size))
                sizes.append(size)
    if not sizes:
        return None
    finding.evidence = _(
        "A system prompt of about {0} tokens missed the cache on {1} of {2}.",
        f"{sum(sizes) / len(sizes):,.0f}", f"{len(sizes):,}", ngettext("{0} call", "{0} calls", calls),
    )  # fmt: skip
    finding.advice = _(
        "Keep it byte for byte the same, with what varies at the end. On Anthropic and Bedrock, "
        "mark it for caching. If the model has no cache, shorten it."
    )
    return finding


def unused_tools(sample: Sample) -> Finding | None:
    offered, used = Counter[str](), Counter[str]()
    for trace, step in sample.steps():
        if step.call.reply is not None:
            offered.update(name for name, _size in step.call.toolset)
            used.update(trace.messages[step.call.reply].tool_names.split(", "))
    idle = {
        n for n, times in offered.items() if times >= _FEWEST_OFFERS and used[n] < _SELDOM * times
    }
    finding, weights = Finding("tools", _("Tool schemas are sent but seldom used")), Counter[str]()
    for trace, step in sample.steps() if idle else ():
        sizes = {name: size * step.call.scale for name, size in step.call.toolset if name in idle}
        weights.update(sizes)
        if sizes:
            finding.add(trace, sum(sizes.values()), cost_of(step, 0, sum(sizes.values())))
    names = [
        _("{0} (used in {1} of {2})", n, used[n], ngettext("{0} call", "{0} calls", offered[n]))
        for n, _w in weights.most_common(_NAMED)
    ]
    finding.evidence = _(
        "{0} of {1}, {2} of all input: {3}", len(idle), ngettext("{0} tool", "{0} tools", len(offered)),
        percent(finding.tokens / (sample.tokens or 1)), "; ".join(names) + "…" * (len(idle) > _NAMED),
    )  # fmt: skip
    finding.advice = _(
        "Remove them, or offer them only in the conversations that need them. Changing the tools midway loses the cache."
    )
    return finding


def too_many_chunks(sample: Sample) -> Finding | None:
    finding, counts = Finding("chunks", _("Too many retrieved chunks")), list[int]()
    for trace in sample.traces:
        crowded = {
            p: m.chunks
            for p, m in enumerate(trace.messages)
            if len(m.chunks) > _USUAL_CHUNKS and sum(m.chunks) >= _BULKY_CHUNKS
        }
        counts += map(len, crowded.values())
        for step in trace.steps if crowded else ():
            sizes, scale = step.request.outline.tokens_before, step.call.scale
            for at, position in enumerate(
                positions_of(step.call.ranges) if step.call.is_counted else ()
            ):
                is_sent = not step.call.cut_tokens or at >= step.request.opening
                if position in crowded and is_sent:
                    tokens = sum(crowded[position][_KEPT_CHUNKS:]) * scale
                    start = (step.call.tool_tokens + sizes[at + 1]) * scale - tokens
                    finding.add(trace, tokens, cost_of(step, start, tokens))
    if not counts:
        return None
    finding.evidence = _(
        "{0} brought {1} chunks on average. The saving is from keeping the first {2} of each.",
        ngettext("{0} message", "{0} messages", len(counts)), f"{sum(counts) / len(counts):.1f}", _KEPT_CHUNKS,
    )  # fmt: skip
    finding.advice = _(
        "Rerank and keep the best 3, and leave earlier turns' chunks out of the history. Check the answers first."
    )
    return finding
