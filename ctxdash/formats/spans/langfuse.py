"""Langfuse's traces and observations, restated as OpenTelemetry spans."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ctxdash.formats.entry import LoggedCall
from ctxdash.formats.fields import (
    MILLISECONDS,
    mapping,
    milliseconds_between,
    objects,
    optional_timestamp,
    valid,
)
from ctxdash.formats.price_modifiers import details_of_usage
from ctxdash.formats.provider_usage import dollars_if_any
from ctxdash.formats.spans.attributes import RawSpan, Restated
from ctxdash.formats.spans.conventions import read_span
from ctxdash.formats.spans.langfuse_usage import as_attributes
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.formats.spans.span import Span, SpanBatch
from ctxdash.formats.spans.usage import read_span_usage
from ctxdash.lib.db_text import label
from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.usage import Status

_KINDS = {"GENERATION": "llm", "TOOL": "tool", "EMBEDDING": "embedding"}
_OBSERVATION_FIELDS = ({"traceId", "type", "startTime"}, {"trace_id", "type", "start_time"})
_SNAKE = re.compile("_([a-z])")


def is_langfuse(value: Mapping[str, Any]) -> bool:
    first = next(iter(objects(value.get("data"))), value)
    if "observations" in first:
        return True
    return any(first.keys() >= names for names in _OBSERVATION_FIELDS)


def read_langfuse(value: Mapping[str, Any]) -> SpanBatch:
    """Reads a trace, an observation, or a page of either from Langfuse's API."""
    batch = SpanBatch()
    for item in objects(value.get("data")) or [dict(value)]:
        trace = _in_camel_case(mapping(item.get("trace")) or item)
        observations = objects(item.get("observations")) if "observations" in item else [item]
        if item.get("observations") and not observations:
            raise ValueError(
                gettext_noop(
                    "this Langfuse trace lists its observations by id; export those instead"
                )
            )
        for observation in observations:
            try:
                batch.spans.append(_read_observation(_in_camel_case(observation), trace))
            except (ValueError, RecursionError) as error:
                batch.reject(str(observation.get("id")), error)
    return batch


def _in_camel_case(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Names the fields as the API does. Exports to blob storage, and the Python SDK, use snake case."""
    return {_SNAKE.sub(lambda match: match[1].upper(), name): fields[name] for name in fields}


def _read_observation(observation: Mapping[str, Any], trace: Mapping[str, Any]) -> Span:
    metadata = mapping(unwrapped(observation.get("metadata")))
    raw = RawSpan(
        trace=label(observation.get("traceId") or trace.get("id")),
        id=label(observation.get("id")),
        parent=label(observation.get("parentObservationId")),
        # It has these if it reached Langfuse as a span.
        attributes=mapping(unwrapped(metadata.get("attributes"))),
        start=optional_timestamp(observation.get("startTime")),
        end=optional_timestamp(observation.get("endTime")),
        scope=str(mapping(unwrapped(metadata.get("scope"))).get("name")),
        name=str(observation.get("name") or ""),
        resource=mapping(unwrapped(metadata.get("resourceAttributes"))),
    )
    first_token = optional_timestamp(observation.get("completionStartTime"))
    if observation.get("level") == "ERROR":
        raw.error = str(observation.get("statusMessage") or "")

    raw.attributes = {**raw.attributes, **_fields_as_attributes(observation, trace, raw, metadata)}
    buckets = _buckets(observation)
    counts = {} if _has_its_own_usage(raw) else as_attributes(buckets)
    raw.attributes = {**raw.attributes, **counts}

    span = read_span(raw)
    if span.entry and _is_empty(span.entry.calls[0]):
        span.entry = None
    if span.entry:
        [call] = span.entry.calls
        if counts:
            call.price_details |= details_of_usage(call.raw_usage)
            call.raw_usage = buckets
        call.exported_cost = _cost(observation)
        if raw.start and first_token:
            call.ttft_ms = valid(MILLISECONDS, milliseconds_between(raw.start, first_token))
    return span


def _buckets(observation: Mapping[str, Any]) -> Mapping[str, Any]:
    return mapping(unwrapped(observation.get("usageDetails")) or observation.get("usage"))


def _has_its_own_usage(raw: RawSpan) -> bool:
    """Tells whether the span that Langfuse was sent has both counts, and so the truer ones."""
    reported = read_span_usage(raw, Restated()).reported
    return bool(reported and reported.has_input and reported.has_output)


def _is_empty(call: LoggedCall) -> bool:
    """Tells a generation that only marks an end, as BeeAI's do."""
    has_usage = call.reported or call.unread_usage
    return not (has_usage or call.sent or call.lost_messages) and call.status == Status.OK


def _cost(observation: Mapping[str, Any]) -> Decimal | None:
    details = mapping(unwrapped(observation.get("costDetails")))
    total = observation.get("totalCost") or observation.get("calculatedTotalCost")
    return dollars_if_any(total or details.get("total"))


def _fields_as_attributes(
    observation: Mapping[str, Any],
    trace: Mapping[str, Any],
    raw: RawSpan,
    metadata: Mapping[str, Any],
) -> dict[str, Any]:
    attributes = {
        "openinference.span.kind": _kind(observation, raw),
        "gen_ai.response.model": observation.get("model") or observation.get("providedModelName"),
        "llm.provider": metadata.get("ls_provider"),
        "session.id": observation.get("sessionId") or trace.get("sessionId"),
        "user.id": observation.get("userId") or trace.get("userId"),
        "tag.tags": trace.get("tags") or trace.get("traceTags"),
        "langfuse.observation.metadata": metadata,
        "langfuse.observation.model.parameters": observation.get("modelParameters"),
        "langfuse.trace.metadata": trace.get("metadata"),
        "langfuse.environment": observation.get("environment") or trace.get("environment"),
        "langfuse.version": trace.get("version"),
        "langfuse.release": trace.get("release"),
        "input.value": observation.get("input"),
        "output.value": observation.get("output"),
    }
    return {name: value for name, value in attributes.items() if value}


def _kind(observation: Mapping[str, Any], raw: RawSpan) -> str:
    """Gives the span's kind. Langfuse takes a call that it doesn't recognise for a plain span."""
    if kind := _KINDS.get(str(observation.get("type")).strip().upper()):
        return kind
    if raw.first("gen_ai.tool.name") or raw.first("openinference.span.kind") == "TOOL":
        return "tool"
    if as_attributes(_buckets(observation)) or read_span_usage(raw, Restated()).is_a_models:
        return ""
    return "other"
