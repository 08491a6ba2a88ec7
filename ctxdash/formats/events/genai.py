"""Reads GenAI's events: one with a whole call's details, or the older one for each message."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.entry import Entry, Source, identity_of
from ctxdash.formats.events.event import MessageEvent, RawEvent
from ctxdash.formats.fields import mapping
from ctxdash.formats.spans.attributes import RawSpan
from ctxdash.formats.spans.conventions import read_span
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.formats.spans.span import SpanTree
from ctxdash.lib.db_text import label

_ROLES = ("system", "developer", "user", "assistant", "tool")


def _details(event: RawEvent) -> Entry | None:
    """Reads a call. Its attributes are those of a span."""
    raw = RawSpan(event.trace, event.span, "", event.attributes, event.at, scope=event.scope)
    entry = next(SpanTree([read_span(raw)]).calls(wrappers=set()), None)
    if entry is None:
        return None
    [call] = entry.calls
    response_id = label(event.attributes.get("gen_ai.response.id"))
    # Not its span's identity: an app may emit several in a span of its own.
    call.identity = identity_of(
        ["event", event.trace, event.span, event.nanoseconds, response_id, str(call.raw_usage)]
    )
    if not event.trace:
        entry.fallback_id = ""
    entry.source = Source.EVENT
    return entry


def _request_message(event: RawEvent) -> MessageEvent | None:
    body = _body(event)
    role = event.name.split(".")[1]
    return _message_event(event, {"role": role, **body, "tool_call_id": body.get("id")}, False)


def _choice(event: RawEvent) -> MessageEvent | None:
    body = _body(event)
    if body.get("index"):  # Only the first choice is taken for the reply.
        return None
    return _message_event(event, {**mapping(body.get("message")), "role": "assistant"}, True)


def _body(event: RawEvent) -> Mapping[str, Any]:
    """Gives an event's fields. Azure's and .NET's libraries write them as JSON."""
    return mapping(unwrapped(event.body or event.attributes.get("gen_ai.event.content")))


def _message_event(event: RawEvent, message: dict[str, Any], is_reply: bool) -> MessageEvent | None:
    """Gives None for a message of no span, or for a bare one: the content is sent only if asked."""
    if not event.trace or not event.span:
        return None
    if not is_reply and not any(message.get(name) for name in ("content", "tool_calls", "id")):
        return None
    return MessageEvent(event.trace, event.span, event.nanoseconds, is_reply, message)


READERS = {
    "gen_ai.client.inference.operation.details": _details,
    "gen_ai.choice": _choice,
    **{f"gen_ai.{role}.message": _request_message for role in _ROLES},
}
