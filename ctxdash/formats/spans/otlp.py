"""Reads OTLP's two encodings.

JSON is read by hand: protobuf's parser takes a hex id for base64.
"""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.fields import mapping, objects
from ctxdash.formats.spans.attributes import RawSpan, SpanEvent
from ctxdash.formats.spans.conventions import read_span
from ctxdash.formats.spans.otlp_values import (
    hex_id,
    json_attributes,
    json_field,
    protobuf_attributes,
    timestamp,
)
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.lib.i18n import gettext_noop

_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_TOP_LEVEL = ("resourceSpans", "resource_spans", "batches")
_INHERITED = ("session.id", "gen_ai.conversation.id", "user.id")  # From the resource.


def is_otlp(value: Mapping[str, Any]) -> bool:
    return any(isinstance(value.get(name), list) for name in _TOP_LEVEL)


def read_protobuf(body: bytes) -> SpanBatch:
    """Reads an export request in protobuf. Raises ValueError if it is none."""
    from google.protobuf.message import DecodeError  # Only a server that gets some needs these.
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise ValueError(
            gettext_noop("the body is not an OTLP trace request in protobuf")
        ) from None
    batch = SpanBatch()
    for resource in request.resource_spans:
        process = protobuf_attributes(resource.resource.attributes)
        for scope in resource.scope_spans:
            for span in scope.spans:
                _add_span(batch, _protobuf_span(span, process, scope.scope.name))
    return batch


def read_json(request: Mapping[str, Any]) -> SpanBatch:
    """Reads an export request in JSON, with its names in camel case or snake case."""
    batch = SpanBatch()
    for resource in objects(json_field(request, *_TOP_LEVEL)):
        process = json_attributes(json_field(resource.get("resource"), "attributes"))
        scopes = json_field(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")
        for scope in objects(scopes):
            scope_name = str(
                json_field(json_field(scope, "scope", "instrumentationLibrary"), "name")
            )
            for span in objects(scope.get("spans")):
                try:
                    _add_span(batch, _json_span(span, process, scope_name))
                except (ValueError, RecursionError) as error:
                    batch.reject(str(json_field(span, "spanId", "span_id")), error)
    return batch


def _add_span(batch: SpanBatch, raw: RawSpan) -> None:
    try:
        if not raw.id or not raw.trace:
            raise ValueError(gettext_noop("it has no trace id or no span id"))
        batch.spans.append(read_span(raw))
    except (ValueError, RecursionError) as error:
        batch.reject(raw.id, error)


def _inherited(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: attributes[name] for name in _INHERITED if name in attributes}


def _protobuf_span(span: Any, resource: dict[str, Any], scope: str) -> RawSpan:
    return RawSpan(
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        attributes=_inherited(resource) | protobuf_attributes(span.attributes),
        start=timestamp(span.start_time_unix_nano),
        end=timestamp(span.end_time_unix_nano),
        error=span.status.message if span.status.code in _ERROR_CODES else None,
        events=[
            SpanEvent(event.name, protobuf_attributes(event.attributes)) for event in span.events
        ],
        dropped_attributes=span.dropped_attributes_count,
        scope=scope,
        name=span.name,
        resource=resource,
    )


def _json_span(span: dict[str, Any], resource: dict[str, Any], scope: str) -> RawSpan:
    status = mapping(span.get("status"))
    dropped = json_field(span, "droppedAttributesCount", "dropped_attributes_count")
    return RawSpan(
        trace=hex_id(json_field(span, "traceId", "trace_id")),
        id=hex_id(json_field(span, "spanId", "span_id")),
        parent=hex_id(json_field(span, "parentSpanId", "parent_span_id")),
        attributes=_inherited(resource) | json_attributes(span.get("attributes")),
        start=timestamp(json_field(span, "startTimeUnixNano", "start_time_unix_nano")),
        end=timestamp(json_field(span, "endTimeUnixNano", "end_time_unix_nano")),
        error=str(status.get("message") or "") if status.get("code") in _ERROR_CODES else None,
        events=[
            SpanEvent(str(event.get("name")), json_attributes(event.get("attributes")))
            for event in objects(span.get("events"))
        ],
        dropped_attributes=int(str(dropped or 0)),
        scope=scope,
        name=str(span.get("name") or ""),
        resource=resource,
    )
