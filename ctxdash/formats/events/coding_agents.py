"""Reads Claude Code's and Codex's usage events. They tell a call's bill, and none of its messages."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from ctxdash.formats import claude_code_telemetry
from ctxdash.formats.entry import Entry, LoggedCall, Source, identity_of
from ctxdash.formats.events.event import RawEvent
from ctxdash.formats.fields import MILLISECONDS, valid
from ctxdash.formats.overflow import read_overflow
from ctxdash.formats.provider_usage import dollars_if_any, read_usage
from ctxdash.formats.spans.labels import read_tags
from ctxdash.formats.unread_usage import unread_attributes
from ctxdash.lib.db_text import clipped, label
from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.usage import Status

_CODEX_COUNTS = {"input_token_count": "input_tokens", "output_token_count": "output_tokens"}
_CODEX_INPUT_DETAILS = {
    "cached_token_count": "cached_tokens",
    "cache_write_token_count": "cache_write_tokens",
}
_CODEX_OUTPUT_DETAILS = {"reasoning_token_count": "reasoning_tokens"}
_KNOWN_COUNTS = {
    *claude_code_telemetry.COUNT_NAMES,
    *_CODEX_COUNTS,
    *_CODEX_INPUT_DETAILS,
    *_CODEX_OUTPUT_DETAILS,
    "tool_token_count",  # Codex's name for the total.
}


def is_from_claude_code(scope: str, attributes: Mapping[str, Any]) -> bool:
    return "claude_code" in scope or attributes.get("service.name") == "claude-code"


def _claude_code_request(event: RawEvent) -> Entry:
    attributes = event.attributes
    counts = _counts(attributes, {name: name for name in claude_code_telemetry.COUNT_NAMES})
    usage = claude_code_telemetry.usage_of(counts, attributes.get("cache_ttl"))
    if not usage:
        raise ValueError(gettext_noop("it has no input_tokens or output_tokens"))
    call = _call(event, "session.id", usage)
    if attributes.get("speed") == "fast":
        call.price_details = {"speed": "fast"}
    call.exported_cost = dollars_if_any(attributes.get("cost_usd"))
    return _claude_code_entry(event, call)


def _claude_code_error(event: RawEvent) -> Entry:
    call = _call(event, "session.id", usage=None)
    _fail(call, event.attributes.get("status_code"), event.attributes.get("error"))
    return _claude_code_entry(event, call)


def _claude_code_entry(event: RawEvent, call: LoggedCall) -> Entry:
    attributes = event.attributes
    call.model = claude_code_telemetry.model_named(call.model)
    call.provider = claude_code_telemetry.provider_of(attributes)
    name = label(attributes.get("session.id"))
    tags = ["agent:claude-code"]
    query_source = label(attributes.get("query_source")) or "main"
    subagent = label(attributes.get("agent.name"))
    if not subagent and query_source.startswith("agent:"):
        subagent = query_source.rpartition(":")[2]
    if subagent:
        tags.append(clipped(f"subagent:{subagent}"))
    agent = label(attributes.get("agent_id")) or subagent
    if name and agent:
        name = clipped(f"{name}/{agent}")
    is_chat = claude_code_telemetry.is_chat(query_source) or query_source == subagent
    return Entry(
        messages=[],
        calls=[call],
        conversation_id=name,
        user=label(attributes.get("user.id")),
        tags=[*tags, *read_tags(attributes)],
        metadata=attributes,
        is_auxiliary=bool(name) and not is_chat,
        source=Source.EVENT,
    )


def _codex_stream_event(event: RawEvent) -> Entry | None:
    """Reads the end of a response. It is told twice, and only once with counts or an error."""
    attributes = event.attributes
    if attributes.get("event.kind") != "response.completed":
        return None
    usage: dict[str, Any] = _counts(attributes, _CODEX_COUNTS)
    if usage:
        usage["input_tokens_details"] = _counts(attributes, _CODEX_INPUT_DETAILS)
        usage["output_tokens_details"] = _counts(attributes, _CODEX_OUTPUT_DETAILS)
        return _codex_entry(event, _call(event, "conversation.id", usage))
    if error := attributes.get("error.message"):
        call = _call(event, "conversation.id", usage=None)
        _fail(call, None, error)
        return _codex_entry(event, call)
    return None


def _codex_request(event: RawEvent) -> Entry | None:
    """Reads a request that was refused. One that wasn't is told of when its response ends."""
    attributes = event.attributes
    status = attributes.get("http.response.status_code")
    error = attributes.get("error.message")
    is_for_a_model = "responses" in str(attributes.get("endpoint") or "responses")
    if not is_for_a_model or not (error or (_http_status(status) or 0) >= 400):
        return None
    call = _call(event, "conversation.id", usage=None)
    _fail(call, status, error)
    return _codex_entry(event, call)


def _codex_entry(event: RawEvent, call: LoggedCall) -> Entry:
    call.service_tier = label(event.attributes.get("service_tier"))
    return Entry(
        messages=[],
        calls=[call],
        conversation_id=label(event.attributes.get("conversation.id")),
        user=label(event.attributes.get("user.account_id")),
        tags=["agent:codex", *read_tags(event.attributes)],
        metadata=event.attributes,
        source=Source.EVENT,
    )


def _call(event: RawEvent, session_attribute: str, usage: dict[str, Any] | None) -> LoggedCall:
    attributes = event.attributes
    ids = [label(attributes.get(name)) for name in ("response_id", "request_id")]
    session = label(attributes.get(session_attribute))
    sequence = label(attributes.get("event.sequence"))
    latency_ms = valid(MILLISECONDS, attributes.get("duration_ms"))
    reported = read_usage(usage)
    return LoggedCall(
        identity=identity_of(["event", event.name, session, str(event.at), sequence, ids, usage]),
        sent=0,
        reply=None,
        timestamp=event.at and event.at - timedelta(milliseconds=latency_ms or 0),
        model=label(attributes.get("model")),
        reported=reported,
        raw_usage=usage,
        unread_usage=unread_attributes(attributes, _KNOWN_COUNTS, reported),
        latency_ms=latency_ms,
        ttft_ms=valid(MILLISECONDS, attributes.get("ttft_ms")),
        provider_ids=tuple(ids),
    )


def _fail(call: LoggedCall, status: object, error: object) -> None:
    call.status = Status.ERROR
    call.http_status = _http_status(status)
    call.overflow = read_overflow(error)


def _http_status(value: object) -> int | None:
    text = str(value)
    return int(text) if len(text) == 3 and text.isdecimal() else None


def _counts(attributes: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, int]:
    """Reads token counts, under their API's names. Both agents send some of them as text."""
    counts = {}
    for name, api_name in names.items():
        value = attributes.get(name)
        if value is None or value == "":
            continue
        digits = str(value).removesuffix(".0")
        if not digits.isdecimal():
            raise ValueError(
                gettext_noop("%(name)s is %(value)s, which is no count of tokens")
                % {"name": name, "value": repr(digits[:30])}
            )
        counts[api_name] = int(digits)
    return counts


READERS = {
    "claude_code.api_request": _claude_code_request,
    "claude_code.api_error": _claude_code_error,
    "codex.sse_event": _codex_stream_event,
    "codex.websocket_event": _codex_stream_event,
    "codex.api_request": _codex_request,
}
