"""OTLP's two encodings. JSON is read by hand: protobuf's parser takes a hex id for base64."""

import base64
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from ctxdash.formats.fields import TIMESTAMP, mapping, objects, valid
from ctxdash.formats.spans.conventions import Observed, read_span
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.lib.db_text import label

_ERROR = (2, "2", "STATUS_CODE_ERROR")
_TOP_LEVEL = ("resourceSpans", "resource_spans", "batches")
_INHERITED = ("session.id", "gen_ai.conversation.id", "user.id")  # From the resource.


def is_otlp(value: Mapping[str, Any]) -> bool:
    return any(isinstance(value.get(name), list) for name in _TOP_LEVEL)


def read_protobuf(body: bytes) -> SpanBatch:
    """Raises ValueError."""
    from google.protobuf.message import DecodeError  # Only a server that gets some needs these.
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise ValueError("the body is not an OTLP trace request in protobuf") from None
    batch = SpanBatch()
    for resource in request.resource_spans:
        shared = _inherited(_pairs(resource.resource.attributes))
        for scope in resource.scope_spans:
            for span in scope.spans:
                seen = Observed(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    shared | _pairs(span.attributes),
                    _moment(span.start_time_unix_nano),
                    _moment(span.end_time_unix_nano),
                    span.status.message if span.status.code in _ERROR else None,
                    [(event.name, _pairs(event.attributes)) for event in span.events],
                    span.dropped_attributes_count,
                    scope.scope.name,
                )
                _add(batch, seen)
    return batch


def read_json(request: Mapping[str, Any]) -> SpanBatch:
    batch = SpanBatch()
    for shared, scope, span in _json_spans(request):
        try:
            _add(batch, _observed(span, shared, scope))
        except (ValueError, RecursionError) as error:
            batch.reject(str(_field(span, "spanId", "span_id")), error)
    return batch


def _add(batch: SpanBatch, seen: Observed) -> None:
    try:
        if not seen.id or not seen.trace:
            raise ValueError("it has no trace id or no span id")
        batch.spans.append(read_span(seen))
    except (ValueError, RecursionError) as error:
        batch.reject(seen.id, error)


def _inherited(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: attributes[name] for name in _INHERITED if name in attributes}


def _moment(nanoseconds: Any) -> datetime | None:
    if not str(nanoseconds).isdecimal() or len(str(nanoseconds)) != 19:
        return valid(TIMESTAMP, nanoseconds or None)
    return valid(TIMESTAMP, datetime.fromtimestamp(int(nanoseconds) / 1e9, UTC))


def _pairs(attributes: Any) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in attributes}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _pairs(value.kvlist_value.values)
    return getattr(value, kind) if kind and kind != "bytes_value" else None


def _field(holder: object, *names: str) -> Any:
    return next((found for name in names if (found := mapping(holder).get(name))), None)


def _json_spans(request: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], str, dict[str, Any]]]:
    for resource in objects(_field(request, *_TOP_LEVEL)):
        shared = _inherited(_json_pairs(_field(resource.get("resource"), "attributes")))
        for scope in objects(
            _field(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")
        ):
            name = str(_field(_field(scope, "scope", "instrumentationLibrary"), "name"))
            yield from ((shared, name, span) for span in objects(scope.get("spans")))


def _observed(span: dict[str, Any], shared: dict[str, Any], scope: str) -> Observed:
    status = mapping(span.get("status"))
    return Observed(
        _hex(_field(span, "traceId", "trace_id")),
        _hex(_field(span, "spanId", "span_id")),
        _hex(_field(span, "parentSpanId", "parent_span_id")),
        shared | _json_pairs(span.get("attributes")),
        _moment(_field(span, "startTimeUnixNano", "start_time_unix_nano")),
        _moment(_field(span, "endTimeUnixNano", "end_time_unix_nano")),
        str(status.get("message") or "") if status.get("code") in _ERROR else None,
        [
            (str(e.get("name")), _json_pairs(e.get("attributes")))
            for e in objects(span.get("events"))
        ],
        int(str(_field(span, "droppedAttributesCount", "dropped_attributes_count") or 0)),
        scope,
    )


def _hex(identifier: object) -> str:
    """The specification says hex, but files written with protobuf's own printer have base64."""
    text = str(identifier or "")
    is_base64 = len(text) in (12, 24) and text.endswith("=")
    return base64.b64decode(text).hex() if is_base64 else label(text).lower()


def _json_pairs(attributes: object) -> dict[str, Any]:
    return {str(pair.get("key")): _json_value(pair.get("value")) for pair in objects(attributes)}


def _json_value(value: object) -> Any:
    kind, inner = next(iter(mapping(value).items()), ("", None))
    if kind.startswith("array"):
        return [_json_value(item) for item in objects(mapping(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _json_pairs(mapping(inner).get("values"))
    is_whole = kind.startswith("int") and str(inner).removeprefix("-").isdecimal()
    return int(str(inner)) if is_whole else inner
