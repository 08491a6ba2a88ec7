"""A call record: one request and its response, as the provider's own bodies."""

import re
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import Field

from ctxdash.formats import apis
from ctxdash.formats.apis.streams import sse_events
from ctxdash.formats.entry import Entry, Identities, LoggedCall, ParsedResponse, identity_of
from ctxdash.formats.fields import (
    MILLISECONDS,
    TIMESTAMP,
    Body,
    Fields,
    Label,
    Milliseconds,
    Tags,
    Timestamp,
    decoded,
    error_code,
    mapping,
    objects,
    valid,
)
from ctxdash.formats.overflow import read_overflow
from ctxdash.formats.provider_usage import read_usage
from ctxdash.formats.request import read_request
from ctxdash.formats.trimming import TrimField
from ctxdash.lib.db_text import label
from ctxdash.prompts.breakdown import breakdown_of
from ctxdash.prompts.messages import Message, read_messages
from ctxdash.prompts.tool_schemas import NO_TOOLS, Tools
from ctxdash.providers.catalog import provider_at
from ctxdash.providers.pricing import EXPLICIT_CACHE
from ctxdash.providers.usage import Status

RESPONSE_FIELDS = ("response", "response_sse", "response_events")
_MODEL_IN_URL = re.compile(r"/model/(.+)/converse|/models/([^/:?]+):|/deployments/([^/?]+)")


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
    purpose: Any = None
    trim: TrimField | None = None

    @property
    def failed(self) -> bool:
        return (self.status or 200) >= 400


def read_call_record(value: dict[str, Any], identities: Identities) -> Entry:
    record = _Record.model_validate(value)
    if not isinstance(record.request, dict | None):
        raise ValueError("request is not an object")
    request = apis.as_chat(mapping(record.request))
    outcome = _read_response(record)
    messages, tools = _read_request(request, record)
    trimming = record.trim.as_trimming() if record.trim else None
    if trimming and record.trim and record.trim.history:
        trimming.sent = breakdown_of(messages, tools.tokens)
        messages, _ = read_request({**request, "messages": record.trim.history})
    reply = read_messages([outcome.reply])[0] if outcome.reply else None
    requested = label(request.get("model")) or _model_in(record.url)
    call = LoggedCall(
        identity=_identity(value, record, outcome, identities),
        sent=len(messages),
        reply=reply,
        id=record.id,
        timestamp=record.timestamp or valid(TIMESTAMP, outcome.created),  # Some servers send 0.
        model=outcome.model or requested,
        requested_model=requested,
        provider=record.provider or provider_at(record.url),
        service_tier=_tier(outcome),
        status=Status.ERROR if record.failed else outcome.status,
        http_status=record.status,
        error_code=error_code(outcome.error),
        reported=read_usage(outcome.raw_usage),
        raw_usage=outcome.raw_usage,
        latency_ms=valid(
            MILLISECONDS, outcome.latency_ms if record.latency_ms is None else record.latency_ms
        ),
        ttft_ms=valid(MILLISECONDS, record.ttft_ms),
        overflow=read_overflow(outcome.error or (record.failed and record.response)),
        trimming=trimming,
        response_id=outcome.response_id * outcome.is_chainable,
    )
    if reply and call.status != Status.ERROR:
        messages.append(reply)
    held = request.get("conversation") if "input" in request else None
    held = label(mapping(held).get("id") if isinstance(held, Mapping) else held)
    previous = label(request.get("previous_response_id"))
    name = record.conversation_id or held
    is_summary = record.purpose == "summary" and bool(name)
    return Entry(
        messages, [call], name, tools, record.user, record.tags, is_summary, previous, bool(held)
    )


def _read_request(request: Mapping[str, Any], record: _Record) -> tuple[list[Message], Tools]:
    try:
        return read_request(request)
    except ValueError:
        if record.status not in (400, 422):
            raise
        return [], NO_TOOLS  # The provider couldn't read it either.


def _read_response(record: _Record) -> ParsedResponse:
    body = mapping(record.response)
    events = objects(record.response_events or record.response)  # Gemini streams as an array too.
    events = (
        events
        or objects(decoded(record.response_sse))
        or list(sse_events(record.response_sse or ""))
    )
    if events and not body:
        streamed = apis.read_events(events)
        if (
            streamed.status == Status.ABORTED
            and "data: [DONE]" in (record.response_sse or "")[-40:]
        ):
            streamed.status = Status.OK  # Some servers give no finish_reason.
        return streamed
    if outcome := apis.read_body(body):
        return outcome
    if record.failed:
        return ParsedResponse(error=body)
    if record.response is None and record.response_sse is None:
        raise ValueError("no response: give response, response_sse or response_events")
    if record.response is None:
        raise ValueError("response_sse holds no 'data:' line with a JSON event")
    raise ValueError(
        "the response is not a body of OpenAI Chat or Responses, Anthropic, Gemini, Bedrock or Ollama"
    )


def _model_in(url: str) -> str:
    match = _MODEL_IN_URL.search(url.partition("?")[0])
    return label(unquote(match[match.lastindex or 0]).rpartition("/")[2]) if match else ""


def _tier(outcome: ParsedResponse) -> str:
    """Qwen prices reads of an explicit cache apart."""
    details = mapping(mapping(outcome.raw_usage).get("prompt_tokens_details"))
    return EXPLICIT_CACHE if details.get("cache_type") == "ephemeral" else outcome.service_tier


def _identity(
    value: dict[str, Any], record: _Record, outcome: ParsedResponse, identities: Identities
) -> bytes:
    if outcome.is_chainable and outcome.response_id and not record.id:  # Polled until it is done.
        return identity_of(["response", record.conversation_id, outcome.response_id])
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
