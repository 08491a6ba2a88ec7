"""Reads a span's attributes as a model call, by the GenAI conventions and OpenInference's."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctxdash.formats.entry import Entry, LoggedCall, Source
from ctxdash.formats.fields import (
    MILLISECONDS,
    error_code,
    mapping,
    milliseconds_between,
    valid,
)
from ctxdash.formats.overflow import read_overflow
from ctxdash.formats.price_modifiers import details_of_request
from ctxdash.formats.provider_usage import dollars_if_any, read_usage, side_runs
from ctxdash.formats.spans import frameworks, labels
from ctxdash.formats.spans.attributes import KINDS, NAMES, PROVIDERS, RawSpan, Restated
from ctxdash.formats.spans.content import Content, read_content
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.formats.spans.price_details import details_in_attributes
from ctxdash.formats.spans.span import Span, StepPart, span_identity
from ctxdash.formats.spans.usage import SpanUsage, read_span_usage
from ctxdash.formats.usage_names import as_number
from ctxdash.lib.db_text import clipped, label
from ctxdash.providers.usage import Status

_CHAINABLE_ID = re.compile(r"\bresp_[\w-]+")
_ID_IN_OUTPUT = re.compile(r'\{\s*"id":\s*"([\w.:-]+)"')
# The Agents SDK's group or session reaches a span only as this hash, its key to OpenAI's cache.
_AGENTS_SDK_GROUP = re.compile(r"agents-sdk:(?:group|session|conversation):\w{1,64}")
_QUICKEST_ANSWER_MS = 20


def read_span(raw: RawSpan) -> Span:
    restated = frameworks.restate(raw)
    if restated.attributes:
        given = {
            name: value for name, value in restated.attributes.items() if value not in (None, "")
        }
        raw = replace(raw, attributes={**raw.attributes, **given})
    kind = str(raw.first(*NAMES["kind"]) or "").lower()
    metadata = labels.read_metadata(raw)
    span = Span(
        trace=raw.trace,
        id=raw.id,
        parent=raw.parent,
        is_tool=kind in KINDS["tool"],
        session=labels.read_session(raw),
        likely_session=labels.session_in(metadata),
        user=labels.read_user(raw, metadata),
        tags=[*restated.tags, *labels.read_tags(metadata)],
        metadata=metadata,
        scope=raw.scope,
    )
    if span.is_tool or kind in KINDS["never_a_call"]:
        return span

    usage = read_span_usage(raw, restated)
    if _may_be_a_call(raw, kind, usage):
        _add_call(span, raw, restated, usage)
    else:
        span.unread_usage = usage.unread
        if restated.step:
            step = span_identity(raw.trace, restated.step)
            span.step_part = StepPart(step, read_content(raw), _provider_ids(raw, restated))
    return span


def _may_be_a_call(raw: RawSpan, kind: str, usage: SpanUsage) -> bool:
    if kind in KINDS["call"] or usage.is_a_models:
        return True
    if usage.unread and raw.first(*NAMES["request_model"], *NAMES["response_model"]):
        return True
    # A call that failed has no counts to be known by.
    return not kind and raw.error is not None and bool(raw.first("gen_ai.request.model"))


def _add_call(span: Span, raw: RawSpan, restated: Restated, usage: SpanUsage) -> None:
    """Gives the span its entry, unless it only marks the start or the end of a call."""
    content = Content(was_cut_off=True) if restated.lost_messages else read_content(raw)
    options = {**content.options, **mapping(unwrapped(raw.first(*NAMES["parameters"])))}
    if _tells_more(content.raw_usage, usage):
        usage = read_span_usage(raw, replace(restated, usage=content.raw_usage))
    call = _read_call(raw, content, options, usage)
    if _is_a_marker(call):
        return
    call.provider_ids = _provider_ids(raw, restated, content.response_id or options.get("id"))
    call.response_id = _chainable_id(raw, call.provider_ids)
    messages = content.messages
    if content.reply and call.status == Status.OK:
        messages = [*messages, content.reply]
    held_id = _held_conversation_id(options)
    span.entry = Entry(
        messages=messages,
        calls=[call],
        tools=content.tools,
        previous_response_id=clipped(options.get("previous_response_id")),
        is_held_upstream=bool(held_id),
        is_auxiliary=restated.is_auxiliary,
        source=Source.SPAN,
    )
    group = _AGENTS_SDK_GROUP.fullmatch(str(options.get("prompt_cache_key")))
    span.likely_session = span.likely_session or held_id or (group[0] if group else "")


def _tells_more(in_the_response: object, in_attributes: SpanUsage) -> bool:
    """Tells whether the usage in a span's copy of the response has what its attributes lack."""
    if not isinstance(in_the_response, Mapping):
        return False
    if side_runs(in_the_response):  # Anthropic's advisors and compactions.
        return "input_tokens" in in_the_response
    if in_attributes.reported and in_attributes.reported.has_cache:
        return False
    try:
        reported = read_usage(in_the_response)
    except ValueError:
        return False
    return bool(reported and reported.has_input and reported.has_output)


def _read_call(
    raw: RawSpan, content: Content, options: Mapping[str, Any], usage: SpanUsage
) -> LoggedCall:
    requested_model = _model(raw.first(*NAMES["request_model"]) or options.get("model"))
    failed = raw.error is not None or bool(raw.first("error.type"))
    asked, served = details_in_attributes(raw)
    return LoggedCall(
        identity=span_identity(raw.trace, raw.id),
        sent=len(content.messages),
        reply=content.reply,
        id=label(raw.id),
        timestamp=raw.start,
        model=label(raw.first(*NAMES["response_model"])) or requested_model,
        requested_model=requested_model,
        provider=_provider(raw),
        service_tier=label(raw.first(*NAMES["service_tier"]))
        or content.service_tier
        or usage.service_tier,
        price_details=details_of_request(options) | asked | content.price_details | served,
        status=Status.ERROR if failed else Status.OK,
        error_code=error_code({"type": raw.first("error.type")}),
        overflow=read_overflow(raw.error),
        reported=usage.reported,
        raw_usage=usage.raw,
        unread_usage=usage.unread,
        exported_cost=dollars_if_any(raw.first(*NAMES["cost"])),
        latency_ms=_latency_ms(raw),
        ttft_ms=_ttft_ms(raw),
        lost_messages=content.was_cut_off,
    )


def _is_a_marker(call: LoggedCall) -> bool:
    """Tells a span with no request and no usage that is over before any model could answer."""
    if call.sent or call.reported or call.unread_usage or call.status != Status.OK:
        return False
    return call.latency_ms is not None and call.latency_ms < _QUICKEST_ANSWER_MS


def _model(value: object) -> str:
    return clipped(value) if isinstance(value, str) else ""


def _held_conversation_id(options: Mapping[str, Any]) -> str:
    """Gives the id of the conversation that the Responses API holds for this call, if any."""
    conversation = options.get("conversation")
    if isinstance(conversation, Mapping):
        conversation = conversation.get("id")
    return clipped(conversation) if isinstance(conversation, str) else ""


def _provider_ids(raw: RawSpan, restated: Restated, id_in_a_body: object = "") -> tuple[str, ...]:
    """Gives the response's id and the request's. An output that was cut short still has the first."""
    opening = _ID_IN_OUTPUT.match(str(raw.first("output.value"))[:200])
    response_id = raw.first(*NAMES["response_id"]) or id_in_a_body or (opening and opening[1])
    ids = (response_id, restated.request_id or raw.first("request_id"))
    return tuple(clipped(each) for each in ids if each and isinstance(each, str))


def _chainable_id(raw: RawSpan, provider_ids: tuple[str, ...]) -> str:
    """Finds a Responses API id, which a later request may name in place of the history."""
    found = _CHAINABLE_ID.search(" ".join([*provider_ids, str(raw.first("output.value"))[:200]]))
    return found[0] if found else ""


def _provider(raw: RawSpan) -> str:
    name = label(raw.first(*NAMES["provider"])).lower()
    if name not in PROVIDERS:
        name = name.partition(".")[0]
    return PROVIDERS.get(name, name)


def _latency_ms(raw: RawSpan) -> int | None:
    if not raw.start or not raw.end:
        return None
    return valid(MILLISECONDS, milliseconds_between(raw.start, raw.end))


def _ttft_ms(raw: RawSpan) -> int | None:
    seconds = as_number(raw.first(*NAMES["seconds_to_first_token"]))
    if seconds is not None:
        return valid(MILLISECONDS, seconds * 1000)
    return valid(MILLISECONDS, as_number(raw.first(*NAMES["ms_to_first_token"])))
