"""The finding of a prompt whose start keeps changing, so that the cache never matches."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ctxdash.findings.finding import Finding, Traffic
from ctxdash.findings.token_costs import saved_by_caching
from ctxdash.lib.i18n import _, ngettext
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import common_prefix
from ctxdash.replay import PreparedCall, PreparedConversation

# An edit or a rare cut is no finding.
USUAL_CACHE_MINIMUM = 1024
_FEWEST_BREAKS = 3
_OFTEN = 0.3  # Of a conversation's calls.
_TIMESTAMP_TOKENS = 10


class _Cause(NamedTuple):
    what: str
    advice: str


class _Break(NamedTuple):
    call: PreparedCall
    cause: _Cause
    tokens: int  # That the cache could have served.


def changing_prefix(traffic: Traffic) -> Finding | None:
    """Finds calls that often differ early from the call before, and names the commonest cause."""
    finding = Finding("prefix", _("A changing prefix breaks the cache"))
    causes: Counter[_Cause] = Counter()
    for conversation, found in (*_frequent_breaks(traffic), *_breaks_between_lone_calls(traffic)):
        finding.add(conversation, found.tokens, saved_by_caching(found.call, found.tokens))
        causes[found.cause] += 1
    if causes.total() < _FEWEST_BREAKS:
        return None
    [(cause, calls)] = causes.most_common(1)
    finding.evidence = _(
        "{0} differed from the call before on {1}, which voids all that follows it.",
        cause.what,
        ngettext("{0} call", "{0} calls", calls),
    )
    finding.advice = cause.advice
    return finding


def _frequent_breaks(traffic: Traffic) -> Iterator[tuple[PreparedConversation, _Break]]:
    for conversation in traffic.conversations:
        checked = [
            _break_between(conversation.calls[call.follows], call)
            for call in conversation.calls
            if call.follows is not None and call.stored.is_counted
        ]
        breaks = [found for found in checked if found]
        if len(breaks) >= _OFTEN * len(checked):
            for found in breaks:
                yield conversation, found


def _break_between(earlier: PreparedCall, call: PreparedCall) -> _Break | None:
    old = earlier.stored
    new = call.stored
    outline = call.request.outline
    if old.model != new.model or new.cut_tokens or not outline.steps_between(0, call.request.end):
        return None
    shared = matched = 0
    if old.toolset == new.toolset:
        shared = common_prefix(old.ranges, new.ranges)
        matched = new.tool_tokens + outline.tokens_before[shared]
    reusable = min(old.usage.input_tokens, new.usage.input_tokens)
    tokens = round(reusable - max(matched * new.scale, new.usage.cache_read_tokens))
    only_the_end_differs = shared >= min(earlier.request.end - 1, call.request.end)
    if reusable < USUAL_CACHE_MINIMUM or tokens < reusable / 4 or only_the_end_differs:
        return None
    if old.toolset != new.toolset:
        advice = _("Send the same tools, in the same order, on every call.")
        return _Break(call, _Cause(_("The list of tools"), advice), tokens)
    if outline.messages[shared].kind == Kind.SYSTEM:
        return _Break(call, _system_cause(shared), tokens)
    advice = _(
        "The app edits its history, or slides a window over it. Cut rarely and in large steps, as layered does."
    )
    return _Break(call, _Cause(_("Message {0}, in the history,", shared + 1), advice), tokens)


def _system_cause(at: int) -> _Cause:
    advice = _("Move what varies, such as the time or retrieved text, into the newest message.")
    return _Cause(_("Message {0}, the system prompt,", at + 1), advice)


def _breaks_between_lone_calls(traffic: Traffic) -> Iterator[tuple[PreparedConversation, _Break]]:
    """Finds one-call conversations whose system prompts keep their size but never their text."""
    lone = [(each, call) for each, call in traffic.calls() if len(each.calls) == 1]
    for (_conversation, earlier), (conversation, call) in pairwise(lone):
        old = earlier.request.outline.messages[0]
        new = call.request.outline.messages[0]
        stored = call.stored
        is_alike = (
            old.kind == new.kind == Kind.SYSTEM
            and abs(old.tokens - new.tokens) <= _TIMESTAMP_TOKENS
        )
        has_changed = old.fingerprint != new.fingerprint and earlier.stored.model == stored.model
        missed = not stored.usage_is_estimated and stored.usage.cache_read_tokens < new.tokens / 2
        if is_alike and has_changed and missed and new.tokens >= USUAL_CACHE_MINIMUM:
            yield conversation, _Break(call, _system_cause(0), new.tokens)
