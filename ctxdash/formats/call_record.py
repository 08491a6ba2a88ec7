"""Reads a call record: one request and its response, as the provider's own bodies."""

import re
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import Field, field_validator

from ctxdash.formats import apis
from ctxdash.formats.apis import openai_responses
from ctxdash.formats.apis.streams import sse_events
from ctxdash.formats.entry import Entry, Identities, LoggedCall, ParsedResponse, identity_of
from ctxdash.formats.fields import (
    MILLISECONDS,
    TIMESTAMP,
    Body,
    Fields,
    Label,
    Tags,
    Timestamp,
    decoded,
    error_code,
    mapping,
    objects,
    valid,
)
from ctxdash.formats.overflow import read_overflow
from ctxdash.formats.price_modifiers import details_of_request
from ctxdash.formats.provider_usage import read_usage
from ctxdash.formats.request import read_request, read_request_marks
from ctxdash.formats.trimming import TrimField, Trimming
from ctxdash.lib.db_text import label
from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.breakdown import breakdown_of
from ctxdash.prompts.cache_marks import NO_MARKS
from ctxdash.prompts.input_limit import reply_tokens_of
from ctxdash.prompts.messages import Message, read_messages
from ctxdash.prompts.tool_schemas import NO_TOOLS, Tools
from ctxdash.providers.catalog import provider_at
from ctxdash.providers.modifiers import EXPLICIT_CACHE
from ctxdash.providers.usage import Status

RESPONSE_FIELDS = ("response", "response_sse", "response_events")
_MODEL_IN_URL = re.compile(r"/model/(.+)/converse|/models/([^/:?]+):|/deployments/([^/?]+)")
# In place of an HTTP status. Any other word may tell of a failure, and is refused.
_HARMLESS_STATUSES = ("ok", "success", "succeeded", "completed", "n/a", "unknown", "-")
_END_OF_STREAM = "data: [DONE]"


class _Record(Fields):
    id: Label = ""
    conversation_id: Label = ""
    timestamp: Timestamp | None = None
    url: str = ""
    request_id: Any = None  # The provider's, from the response's headers.
    provider: Label = ""
    status: Annotated[int, Field(ge=100, le=599)] | None = None
    latency_ms: Any = None  # Neither is worth losing a billed call over.
    ttft_ms: Any = None
    user: Label = ""
    tags: Tags = Field(default_factory=list)
    request: Body = None
    response: Body = None
    response_sse: str | None = None
    response_events: list[Any] | None = None
    purpose: Any = None
    trim: TrimField | None = None

    @field_validator("status", mode="before")
    @classmethod
    def _without_harmless_word(cls, status: Any) -> Any:
        return None if str(status).lower() in _HARMLESS_STATUSES else status

    @property
    def failed(self) -> bool:
        return (self.status or 200) >= 400


def read_call_record(value: dict[str, Any], identities: Identities) -> Entry:
    record = _Record.model_validate(value)
    if not isinstance(record.request, dict | None):
        raise ValueError(gettext_noop("request is not an object"))
    request = apis.as_chat(mapping(record.request))
    response = _read_response(record)
    messages, tools = _read_request(request, record)

    marks = read_request_marks(request) if messages else NO_MARKS
    trimming = None
    if record.trim:
        trimming = record.trim.as_trimming()
        if as_the_app_made_it := _untrimmed_request(mapping(record.request), record.trim):
            # The request is what went out, and the entry holds the whole.
            trimming.sent = breakdown_of(messages, tools.tokens)
            messages, _ = read_request(as_the_app_made_it)
            sent_marks = marks
            marks = read_request_marks(as_the_app_made_it)
            trimming.was_marked = sent_marks.go_beyond(marks)

    reply = read_messages([response.reply])[0] if response.reply else None
    call = _logged_call(
        record,
        response,
        identity=_identity(value, record, response, identities),
        requested_model=label(request.get("model")) or _model_in_url(record.url),
        sent=len(messages),
        reply=reply,
        trimming=trimming,
    )
    call.price_details = details_of_request(mapping(record.request)) | response.price_details
    call.cache_marks = marks
    call.max_output_tokens = reply_tokens_of(request)
    call.task_finished = bool(record.trim and record.trim.task_finished)
    if reply and call.status != Status.ERROR:
        messages.append(reply)

    upstream_id = _upstream_conversation_id(request)
    conversation_id = record.conversation_id or upstream_id
    return Entry(
        messages=messages,
        calls=[call],
        conversation_id=conversation_id,
        tools=tools,
        user=record.user,
        tags=record.tags,
        metadata={**mapping(request.get("metadata")), **mapping(value.get("metadata"))},
        is_summary=record.purpose == "summary" and bool(conversation_id),
        previous_response_id=label(request.get("previous_response_id")),
        is_held_upstream=bool(upstream_id),
    )


def _untrimmed_request(sent: Mapping[str, Any], trim: TrimField) -> Mapping[str, Any] | None:
    """Gives the request as it was before trimming, in Chat's form; None if the record doesn't."""
    request = {**sent, **(trim.original or {})}
    if not trim.history:
        return apis.as_chat(request) if trim.original else None
    history_has_system = any(item.get("role") == "system" for item in objects(trim.history[:1]))
    if openai_responses.is_request(request):
        instructions = None if history_has_system else request.get("instructions")
        return apis.as_chat({**request, "input": trim.history, "instructions": instructions})
    return {**apis.as_chat(request), "messages": trim.history}


def _logged_call(
    record: _Record,
    response: ParsedResponse,
    *,
    identity: bytes,
    requested_model: str,
    sent: int,
    reply: Message | None,
    trimming: Trimming | None,
) -> LoggedCall:
    """Builds the call. Where the record and the response both give a detail, the record's wins."""
    latency_ms = valid(MILLISECONDS, record.latency_ms)
    if latency_ms is None:
        latency_ms = valid(MILLISECONDS, response.latency_ms)
    error = response.error
    if record.failed and not error:
        error = record.response
    request_id = label(record.request_id) if isinstance(record.request_id, str) else ""
    return LoggedCall(
        identity=identity,
        sent=sent,
        reply=reply,
        id=record.id,
        timestamp=record.timestamp or valid(TIMESTAMP, response.created),  # Some servers send 0.
        model=response.model or requested_model,
        requested_model=requested_model,
        provider=record.provider or provider_at(record.url),
        service_tier=_service_tier(response),
        status=Status.ERROR if record.failed else response.status,
        http_status=record.status,
        error_code=error_code(response.error),
        reported=read_usage(response.raw_usage),
        raw_usage=response.raw_usage,
        latency_ms=latency_ms,
        ttft_ms=valid(MILLISECONDS, record.ttft_ms),
        overflow=read_overflow(error),
        trimming=trimming,
        response_id=response.response_id if response.is_chainable else "",
        provider_ids=tuple(filter(None, (response.response_id, request_id))),
    )


def _upstream_conversation_id(request: Mapping[str, Any]) -> str:
    """Returns the id of the conversation that the Responses API holds for this request, if any."""
    if "input" not in request:
        return ""
    conversation = request.get("conversation")
    if isinstance(conversation, Mapping):
        return label(conversation.get("id"))
    return label(conversation)


def _read_request(request: Mapping[str, Any], record: _Record) -> tuple[list[Message], Tools]:
    try:
        return read_request(request)
    except ValueError:
        if record.status not in (400, 422):
            raise
        return [], NO_TOOLS  # The provider couldn't read it either.


def _read_response(record: _Record) -> ParsedResponse:
    body = mapping(record.response)
    events = _stream_events(record)
    if events and not body:
        streamed = apis.read_events(events)
        reached_the_end = _END_OF_STREAM in (record.response_sse or "")[-40:]
        if streamed.status == Status.ABORTED and reached_the_end:
            streamed.status = Status.OK  # Some servers give no finish_reason.
        return streamed
    if response := apis.read_body(body):
        return response
    if record.failed:
        return ParsedResponse(error=body)
    if record.response is None and record.response_sse is None:
        raise ValueError(
            gettext_noop("no response: give response, response_sse or response_events")
        )
    if record.response is None:
        raise ValueError(gettext_noop("response_sse holds no 'data:' line with a JSON event"))
    raise ValueError(
        gettext_noop(
            "the response is not a body of OpenAI Chat or Responses, Anthropic, Gemini, Bedrock or Ollama"
        )
    )


def _stream_events(record: _Record) -> list[dict[str, Any]]:
    """Finds a stream's events in any of the response fields. Gemini streams as an array too."""
    return (
        objects(record.response_events or record.response)
        or objects(decoded(record.response_sse))
        or list(sse_events(record.response_sse or ""))
    )


def _model_in_url(url: str) -> str:
    match = _MODEL_IN_URL.search(url.partition("?")[0])
    if not match:
        return ""
    model_path = unquote(match[match.lastindex or 0])
    return label(model_path.rpartition("/")[2])


def _service_tier(response: ParsedResponse) -> str:
    """Returns the tier to price the call at. Qwen prices reads of an explicit cache apart."""
    details = mapping(mapping(response.raw_usage).get("prompt_tokens_details"))
    return EXPLICIT_CACHE if details.get("cache_type") == "ephemeral" else response.service_tier


def _identity(
    value: dict[str, Any], record: _Record, response: ParsedResponse, identities: Identities
) -> bytes:
    """Returns a hash that is the same whenever this call is read again."""
    if record.id:
        if record.failed or response.status != Status.OK:  # Its retry may share the id.
            return identity_of(
                ["failure", record.conversation_id, record.id, str(record.timestamp)]
            )
        return identity_of(["record", record.conversation_id, record.id])
    if response.is_chainable and response.response_id:  # It may be polled until it is done.
        return identity_of(["response", record.conversation_id, response.response_id])
    content = {
        name: value.get(name) for name in ("conversation_id", "user", "request", *RESPONSE_FIELDS)
    }
    if record.timestamp or response.response_id:
        return identity_of([content, str(record.timestamp)])
    return identities.of_anonymous(content)
