"""Reads OTLP's two encodings.

JSON is read by hand: protobuf's parser takes a hex id for base64.
"""

import base64
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ctxdash.formats.fields import TIMESTAMP, mapping, objects, valid
from ctxdash.formats.spans.attributes import RawSpan, SpanEvent
from ctxdash.formats.spans.conventions import read_span
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.lib.db_text import label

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
        raise ValueError("the body is not an OTLP trace request in protobuf") from None
    batch = SpanBatch()
    for resource in request.resource_spans:
        inherited = _inherited(_protobuf_attributes(resource.resource.attributes))
        for scope in resource.scope_spans:
            for span in scope.spans:
                _add_span(batch, _protobuf_span(span, inherited, scope.scope.name))
    return batch


def read_json(request: Mapping[str, Any]) -> SpanBatch:
    """Reads an export request in JSON, with its names in camel case or snake case."""
    batch = SpanBatch()
    for resource in objects(_field(request, *_TOP_LEVEL)):
        inherited = _inherited(_json_attributes(_field(resource.get("resource"), "attributes")))
        scopes = _field(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")
        for scope in objects(scopes):
            scope_name = str(_field(_field(scope, "scope", "instrumentationLibrary"), "name"))
            for span in objects(scope.get("spans")):
                try:
                    _add_span(batch, _json_span(span, inherited, scope_name))
                except (ValueError, RecursionError) as error:
                    batch.reject(str(_field(span, "spanId", "span_id")), error)
    return batch


def _add_span(batch: SpanBatch, raw: RawSpan) -> None:
    try:
        if not raw.id or not raw.trace:
            raise ValueError("it has no trace id or no span id")
        batch.spans.append(read_span(raw))
    except (ValueError, RecursionError) as error:
        batch.reject(raw.id, error)


def _inherited(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: attributes[name] for name in _INHERITED if name in attributes}


def _timestamp(value: Any) -> datetime | None:
    """Reads nanoseconds since 1970, as the specification has it, or else any time that we know."""
    is_nanoseconds = str(value).isdecimal() and len(str(value)) == 19
    if is_nanoseconds:
        return valid(TIMESTAMP, datetime.fromtimestamp(int(value) / 1e9, UTC))
    return valid(TIMESTAMP, value or None)


def _protobuf_span(span: Any, inherited: dict[str, Any], scope: str) -> RawSpan:
    return RawSpan(
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        attributes=inherited | _protobuf_attributes(span.attributes),
        start=_timestamp(span.start_time_unix_nano),
        end=_timestamp(span.end_time_unix_nano),
        error=span.status.message if span.status.code in _ERROR_CODES else None,
        events=[
            SpanEvent(event.name, _protobuf_attributes(event.attributes)) for event in span.events
        ],
        dropped_attributes=span.dropped_attributes_count,
        scope=scope,
    )


def _protobuf_attributes(pairs: Any) -> dict[str, Any]:
    attributes = {}
    for pair in pairs:
        value = pair.value
        attributes[pair.key] = value.string_value or _protobuf_value(value)  # Most are strings.
    return attributes


def _protobuf_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _protobuf_attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind and kind != "bytes_value" else None


def _field(holder: object, *spellings: str) -> Any:
    """Returns a JSON field under the first of its spellings that has a value, or None."""
    for name in spellings:
        if value := mapping(holder).get(name):
            return value
    return None


def _json_span(span: dict[str, Any], inherited: dict[str, Any], scope: str) -> RawSpan:
    status = mapping(span.get("status"))
    dropped = _field(span, "droppedAttributesCount", "dropped_attributes_count")
    return RawSpan(
        trace=_hex_id(_field(span, "traceId", "trace_id")),
        id=_hex_id(_field(span, "spanId", "span_id")),
        parent=_hex_id(_field(span, "parentSpanId", "parent_span_id")),
        attributes=inherited | _json_attributes(span.get("attributes")),
        start=_timestamp(_field(span, "startTimeUnixNano", "start_time_unix_nano")),
        end=_timestamp(_field(span, "endTimeUnixNano", "end_time_unix_nano")),
        error=str(status.get("message") or "") if status.get("code") in _ERROR_CODES else None,
        events=[
            SpanEvent(str(event.get("name")), _json_attributes(event.get("attributes")))
            for event in objects(span.get("events"))
        ],
        dropped_attributes=int(str(dropped or 0)),
        scope=scope,
    )


def _hex_id(identifier: object) -> str:
    """Returns an id in hex, as specified. Files written with protobuf's own printer have base64."""
    text = str(identifier or "")
    is_base64 = len(text) in (12, 24) and text.endswith("=")
    return base64.b64decode(text).hex() if is_base64 else label(text).lower()


def _json_attributes(attributes: object) -> dict[str, Any]:
    return {str(pair.get("key")): _json_value(pair.get("value")) for pair in objects(attributes)}


def _json_value(value: object) -> Any:
    kind, inner = next(iter(mapping(value).items()), ("", None))
    if kind.startswith("array"):
        return [_json_value(item) for item in objects(mapping(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _json_attributes(mapping(inner).get("values"))
    is_whole = kind.startswith("int") and str(inner).removeprefix("-").isdecimal()
    return int(str(inner)) if is_whole else inner
