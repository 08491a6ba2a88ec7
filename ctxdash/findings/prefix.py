"""A prompt whose start keeps changing, so that the cache never matches."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from ctxdash.findings.finding import Finding, Sample, saved_by_caching
from ctxdash.lib.i18n import _, ngettext
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import common_prefix
from ctxdash.replay import Trace
from ctxdash.replay.caching import USUAL_CACHE_MINIMUM
from ctxdash.replay.conversation import Step

_FEWEST_BREAKS, _OFTEN = 3, 0.3  # An edit or a rare cut is no leak.
_STAMP_TOKENS = 10


def changing_prefix(sample: Sample) -> Finding | None:
    finding, causes = (
        Finding("prefix", _("A changing prefix breaks the cache")),
        Counter[tuple[str, str]](),
    )
    for trace in sample.traces:
        pairs = [
            (trace.steps[s.base], s)
            for s in trace.steps
            if s.base is not None and s.call.is_counted
        ]
        breaks = [(step, *found) for earlier, step in pairs if (found := _break(earlier, step))]
        if len(breaks) >= max(1, _OFTEN * len(pairs)):
            for step, cause, tokens in breaks:
                finding.add(trace, tokens, saved_by_caching(step, tokens))
                causes[cause] += 1
    for trace, step, tokens in _restamped_openings(sample):
        finding.add(trace, tokens, saved_by_caching(step, tokens))
        causes[_system_cause(0)] += 1
    if causes.total() < _FEWEST_BREAKS:
        return None
    [((what, finding.advice), times)] = causes.most_common(1)
    finding.evidence = _(
        "{0} differed from the call before on {1}, which voids all that follows it.",
        what,
        ngettext("{0} call", "{0} calls", times),
    )
    return finding


def _break(earlier: Step, step: Step) -> tuple[tuple[str, str], int] | None:
    """Its cause with a remedy, and the tokens that the cache could have served."""
    old, new, outline = earlier.call, step.call, step.request.outline
    if old.model != new.model or new.cut_tokens or not outline.steps_between(0, step.request.end):
        return None
    reusable = min(old.usage.input_tokens, new.usage.input_tokens)
    shared = 0 if old.toolset != new.toolset else common_prefix(old.ranges, new.ranges)
    matched = (
        outline.tokens_before[shared] + new.tool_tokens * (old.toolset == new.toolset)
    ) * new.scale
    tokens = round(reusable - max(matched, new.usage.cache_read_tokens))
    if (
        reusable < USUAL_CACHE_MINIMUM
        or tokens < reusable / 4
        or shared >= min(earlier.request.end - 1, step.request.end)
    ):
        return None
    if old.toolset != new.toolset:
        return (
            _("The list of tools"),
            _("Send the same tools, in the same order, on every call."),
        ), tokens
    if outline.messages[shared].kind == Kind.SYSTEM:
        return _system_cause(shared), tokens
    advice = _(
        "The app edits its history, or slides a window over it. Cut rarely and in large steps, as layered does."
    )
    return (_("Message {0}, in the history,", shared + 1), advice), tokens


def _system_cause(at: int) -> tuple[str, str]:
    advice = _("Move what varies, such as the time or retrieved text, into the newest message.")
    return _("Message {0}, the system prompt,", at + 1), advice


def _restamped_openings(sample: Sample) -> Iterator[tuple[Trace, Step, int]]:
    """In one-call conversations: system prompts of all but the same size, never the same twice."""
    lone = [(t, s, s.request.outline.messages[0]) for t, s in sample.steps() if len(t.steps) == 1]
    for (_trace, earlier, old), (trace, step, new) in pairwise(lone):
        is_alike = (
            old.kind == new.kind == Kind.SYSTEM and abs(old.tokens - new.tokens) <= _STAMP_TOKENS
        )
        missed = (
            not step.call.usage_is_estimated and step.call.usage.cache_read_tokens < new.tokens / 2
        )
        has_changed = old.fingerprint != new.fingerprint and earlier.call.model == step.call.model
        if is_alike and missed and has_changed and new.tokens >= USUAL_CACHE_MINIMUM:
            yield trace, step, new.tokens
