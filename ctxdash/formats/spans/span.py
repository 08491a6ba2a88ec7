"""A span, and how the spans of one model call are told from those that only wrap it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from ctxdash.formats.entry import Entry, identity_of
from ctxdash.formats.fields import cause_of
from ctxdash.lib.json_depth import TOO_DEEP


@dataclass
class Span:
    trace: str
    id: str
    parent: str
    entry: Entry | None = None  # If it may be a model call.
    is_tool: bool = False  # A call beneath a tool is another call than the one above it.
    session: str = ""
    user: str = ""
    scope: str = ""  # The instrumentation that made it.

    @cached_property
    def identity(self) -> bytes:
        return span_identity(self.trace, self.id)

    @cached_property
    def parent_identity(self) -> bytes:
        return span_identity(self.trace, self.parent) if self.parent else b""


def span_identity(trace: str, span: str) -> bytes:
    return identity_of(["span", trace, span])


@dataclass
class SpanBatch:
    spans: list[Span] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # One for each span that can't be read.

    def reject(self, span_id: str, error: Exception) -> None:
        cause = cause_of(error) if isinstance(error, ValueError) else TOO_DEEP
        self.problems.append(f"span {span_id[:32]}: {cause}")


class SpanTree:
    """The spans of one batch. The innermost that reports a model call is the call."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = {span.identity: span for span in spans}

    def calls(self, wrappers: set[bytes]) -> Iterator[Entry]:
        inner = [s for identity, s in self.spans.items() if s.entry and identity not in wrappers]
        beneath = defaultdict(list)
        for span in inner:
            for identity in self._above(span, through_tools=False):
                beneath[identity].append(span)
        for identity, spans in beneath.items():
            if len(spans) == 1 and (outer := self.spans.get(identity)) and outer.entry:
                _fill_in(spans[0].entry or outer.entry, outer.entry)
        for span in _without_twins(inner):
            if entry := span.entry:
                line = [
                    span,
                    *filter(None, map(self.spans.get, self._above(span, through_tools=True))),
                ]
                entry.user = next((each.user for each in line if each.user), "")
                entry.conversation_id = next((each.session for each in line if each.session), "")
                entry.fallback_id = f"trace-{span.trace[:64]}"
                yield entry

    def _above(self, span: Span, *, through_tools: bool) -> Iterator[bytes]:
        seen, at = {span.identity}, span
        while (through_tools or not at.is_tool) and at.parent and at.parent_identity not in seen:
            seen.add(identity := at.parent_identity)
            yield identity
            if identity not in self.spans:
                return
            at = self.spans[identity]


def _fill_in(inner: Entry, outer: Entry) -> None:
    """One instrumentation may have the usage, and another the messages."""
    [call], [other] = inner.calls, outer.calls
    if call.reported is None and call.status == other.status:
        call.reported, call.raw_usage = other.reported, other.raw_usage
    if not call.sent and other.sent:
        inner.messages, inner.tools = outer.messages, outer.tools
        call.sent, call.reply, call.lost_messages = other.sent, other.reply, False
    call.model = call.model or other.model


def _without_twins(spans: list[Span]) -> list[Span]:
    """Two instrumentations of one call can be siblings: at the same time, with the same counts."""
    timed = [(span, span.entry.calls[0]) for span in spans if span.entry]
    timed.sort(key=lambda pair: pair[1].timestamp.timestamp() if pair[1].timestamp else 0)
    alike = defaultdict(list)
    for span, call in timed:
        if call.reported and call.timestamp:
            usage = call.reported.usage
            end = call.timestamp + timedelta(milliseconds=call.latency_ms or 0)
            alike[span.trace, usage.input_tokens, usage.output_tokens].append(
                (span, call.timestamp, end)
            )
    twins = set()
    for (kept, _, kept_end), *rest in alike.values():
        scopes = {kept.scope}
        for span, start, end in rest:
            if span.scope not in scopes and start < kept_end and kept.entry and span.entry:
                _fill_in(kept.entry, span.entry)
                twins.add(id(span))
                scopes.add(span.scope)
            else:
                kept, kept_end, scopes = span, end, {span.scope}
    return [span for span, _ in timed if id(span) not in twins]
