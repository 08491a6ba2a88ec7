"""A call record: one request and its response, as the provider's own bodies."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, ValidationError

from ctxdash.breakdown import breakdown_of
from ctxdash.catalog import provider_at
from ctxdash.formats import anthropic, openai_chat
from ctxdash.formats.entry import Entry, Identities, LoggedCall, Outcome, identity_of
from ctxdash.formats.fields import (
    TIMESTAMP,
    Body,
    Fields,
    Label,
    Milliseconds,
    Tags,
    Timestamp,
    mapping,
    objects,
)
from ctxdash.formats.overflow import read_overflow
from ctxdash.formats.provider_usage import read_usage
from ctxdash.formats.request import read_request
from ctxdash.formats.streams import sse_events
from ctxdash.formats.trimming import TrimField
from ctxdash.labels import label
from ctxdash.messages import read_messages
from ctxdash.usage import Status

RESPONSE_FIELDS = ("response", "response_sse", "response_events")
_ERROR_CODE = re.compile(r"[A-Za-z_. ]{1,60}|\d{1,6}")
_OTHER_APIS = {
    "Gemini's own API": {"contents", "candidates", "usageMetadata"},
    "Bedrock Converse": {"modelId", "stopReason", "messageStart", "inferenceConfig"},
    "OpenAI Responses": {"input", "output", "previous_response_id", "sequence_number"},
}


class _Record(Fields):
    id: Label = ""
    conversation_id: Label = ""
    timestamp: Timestamp | None = None
    url: str = ""
    provider: Label = ""
    status: Annotated[int, Field(ge=100, le=599)] | None = None
    latency_ms: Milliseconds | None = None
    ttft_ms: Milliseconds | None = None
    user: Label = ""
    tags: Tags = Field(default_factory=list)
    request: Body = None
    response: Body = None
    response_sse: str | None = None
    response_events: list[Any] | None = None
    trim: TrimField | None = None

    @property
    def failed(self) -> bool:
        return (self.status or 200) >= 400


def read_call_record(value: dict[str, Any], identities: Identities) -> Entry:
    record = _Record.model_validate(value)
    if not isinstance(record.request, dict | None):
        raise ValueError("request is not an object")
    request = mapping(record.request)
    outcome = _read_response(record)
    messages, tool_tokens = read_request(request)
    trimming = record.trim.as_trimming() if record.trim else None
    if trimming and record.trim and record.trim.history:
        trimming.sent = breakdown_of(messages, tool_tokens)
        messages, _ = read_request({**request, "messages": record.trim.history})
    reply = read_messages([outcome.reply])[0] if outcome.reply else None
    call = LoggedCall(
        identity=_identity(value, record, outcome, identities),
        sent=len(messages),
        reply=reply,
        id=record.id,
        timestamp=record.timestamp or _created(outcome),
        model=outcome.model or label(request.get("model")),
        provider=record.provider or provider_at(record.url),
        service_tier=outcome.service_tier,
        status=Status.ERROR if record.failed else outcome.status,
        http_status=record.status,
        error_code=_error_code(outcome.error),
        reported=read_usage(outcome.raw_usage),
        raw_usage=outcome.raw_usage,
        latency_ms=None if record.latency_ms is None else int(record.latency_ms),
        ttft_ms=None if record.ttft_ms is None else int(record.ttft_ms),
        overflow=read_overflow(outcome.error or (record.failed and record.response)),
        trimming=trimming,
    )
    if reply and call.status != Status.ERROR:
        messages.append(reply)
    return Entry(messages, [call], record.conversation_id, tool_tokens, record.user, record.tags)


def _read_response(record: _Record) -> Outcome:
    body = mapping(record.response)
    events = objects(record.response_events) or list(sse_events(record.response_sse or ""))
    _refuse_other_apis(mapping(record.request), body, *events[:1])
    if events and not body:
        return (anthropic if anthropic.is_stream(events) else openai_chat).read_events(events)
    if anthropic.is_body(body):
        return anthropic.read_body(body)
    if record.failed or any(body.get(name) for name in ("choices", "usage", "error")):
        return openai_chat.read_body(body)
    if record.response is None and record.response_sse is None:
        raise ValueError("no response: give response, response_sse or response_events")
    if record.response is None:
        raise ValueError("response_sse holds no 'data:' line with a JSON event")
    raise ValueError("the response is not a body of OpenAI Chat Completions or Anthropic Messages")


def _refuse_other_apis(request: Mapping[str, Any], *bodies: Mapping[str, Any]) -> None:
    if any("choices" in body or "content" in body for body in bodies):
        return
    for api, fields in _OTHER_APIS.items():
        if any(fields & part.keys() for part in (request, *bodies)):
            raise ValueError(f"a call to {api}; only OpenAI Chat and Anthropic Messages are read")


def _identity(
    value: dict[str, Any], record: _Record, outcome: Outcome, identities: Identities
) -> bytes:
    if record.id and (record.failed or outcome.status != Status.OK):  # Its retry may share the id.
        return identity_of(["failure", record.conversation_id, record.id, str(record.timestamp)])
    if record.id:
        return identity_of(["record", record.conversation_id, record.id])
    content = {
        name: value.get(name) for name in ("conversation_id", "user", "request", *RESPONSE_FIELDS)
    }
    if record.timestamp or outcome.response_id:
        return identity_of([content, str(record.timestamp)])
    return identities.of_anonymous(content)


def _created(outcome: Outcome) -> datetime | None:
    try:
        return TIMESTAMP.validate_python(outcome.created)
    except ValidationError:
        return None  # Some servers send 0.


def _error_code(error: object) -> str:
    """Never the message, which can quote the prompt or a key."""
    codes = (str(mapping(error).get(name) or "") for name in ("code", "type"))
    return next((code for code in codes if _ERROR_CODE.fullmatch(code)), "")
