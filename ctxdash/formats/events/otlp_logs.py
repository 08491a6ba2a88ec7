"""Reads OTLP's export of logs, in both encodings."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ctxdash.formats.entry import Entry
from ctxdash.formats.events import coding_agents, genai
from ctxdash.formats.events.event import EventBatch, MessageEvent, RawEvent
from ctxdash.formats.fields import TIMESTAMP, cause_of, objects, valid
from ctxdash.formats.spans.labels import is_email_address
from ctxdash.formats.spans.otlp_values import (
    hex_id,
    json_attributes,
    json_field,
    json_value,
    protobuf_attributes,
    protobuf_value,
    timestamp,
)
from ctxdash.lib.i18n import gettext_noop
from ctxdash.lib.json_depth import TOO_DEEP

_TOP_LEVEL = ("resourceLogs", "resource_logs")
_TIMES = ("timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano")
_READERS: dict[str, Callable[[RawEvent], Entry | MessageEvent | None]] = {
    **coding_agents.READERS,
    **genai.READERS,
}


def is_otlp_logs(value: Mapping[str, Any]) -> bool:
    return any(isinstance(value.get(name), list) for name in _TOP_LEVEL)


def read_protobuf(body: bytes) -> EventBatch:
    """Reads an export request in protobuf. Raises ValueError if it is none."""
    from google.protobuf.message import DecodeError  # Only a server that gets some needs these.
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    try:
        request = ExportLogsServiceRequest.FromString(body)
    except DecodeError:
        raise ValueError(gettext_noop("the body is not an OTLP logs request in protobuf")) from None
    batch = EventBatch()
    for resource in request.resource_logs:
        inherited = protobuf_attributes(resource.resource.attributes)
        for scope in resource.scope_logs:
            for record in scope.log_records:
                _add(batch, partial(_protobuf_event, record, inherited, scope.scope.name))
    return batch


def read_json(request: Mapping[str, Any]) -> EventBatch:
    """Reads an export request in JSON, with its names in camel case or snake case."""
    batch = EventBatch()
    for resource in objects(json_field(request, *_TOP_LEVEL)):
        inherited = json_attributes(json_field(resource.get("resource"), "attributes"))
        for scope in objects(json_field(resource, "scopeLogs", "scope_logs")):
            scope_name = str(json_field(scope.get("scope"), "name") or "")
            for record in objects(json_field(scope, "logRecords", "log_records")):
                _add(batch, partial(_json_event, record, inherited, scope_name))
    return batch


def _add(batch: EventBatch, decode: Callable[[], RawEvent]) -> None:
    name = "log record"
    try:
        event = decode()
        name = event.name
        found = _READERS[name](event) if name in _READERS else None
    except (ValueError, RecursionError) as error:
        cause = cause_of(error) if isinstance(error, ValueError) else TOO_DEEP
        batch.problems.append(f"{name}: {cause}")
        return
    if isinstance(found, Entry):
        if is_email_address(found.user):  # An admin who wants it names its key, for a tag.
            found.user = ""
        batch.entries.append(found)
    elif found:
        batch.messages.append(found)
    else:
        batch.passed_over += 1


def _protobuf_event(record: Any, inherited: dict[str, Any], scope: str) -> RawEvent:
    return _event(
        record.event_name,
        attributes=inherited | protobuf_attributes(record.attributes),
        body=protobuf_value(record.body),
        time=record.time_unix_nano or record.observed_time_unix_nano,
        trace=record.trace_id.hex(),
        span=record.span_id.hex(),
        scope=scope,
    )


def _json_event(record: dict[str, Any], inherited: dict[str, Any], scope: str) -> RawEvent:
    times = (record.get(name) for name in _TIMES)
    return _event(
        json_field(record, "eventName", "event_name"),
        attributes=inherited | json_attributes(record.get("attributes")),
        body=json_value(record.get("body")),
        time=next((time for time in times if time and time != "0"), 0),
        trace=hex_id(json_field(record, "traceId", "trace_id")),
        span=hex_id(json_field(record, "spanId", "span_id")),
        scope=scope,
    )


def _event(
    own_name: object,
    *,
    attributes: dict[str, Any],
    body: Any,
    time: Any,
    trace: str,
    span: str,
    scope: str,
) -> RawEvent:
    """Makes an event. Codex names it in an attribute, and Claude Code in full only in the body."""
    attribute = attributes.get("event.name")
    names = [name for name in (own_name, attribute, body) if isinstance(name, str)]
    if coding_agents.is_from_claude_code(scope, attributes):
        names.append(f"claude_code.{attribute}")
    return RawEvent(
        name=next((name for name in names if name in _READERS), ""),
        attributes=attributes,
        body=body,
        at=valid(TIMESTAMP, attributes.get("event.timestamp")) or timestamp(time),
        nanoseconds=int(time) if str(time).isdecimal() else 0,
        trace=trace if trace.strip("0") else "",
        span=span if span.strip("0") else "",
        scope=scope,
    )
