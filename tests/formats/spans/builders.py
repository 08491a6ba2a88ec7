"""Spans in OTLP's JSON, from plain attributes."""

import json

from ctxdash.store.models import Call

COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


def span(number, attributes, parent=0, name="", trace=1, milliseconds=900):
    start = (1772366400 + number) * 10**9
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + milliseconds * 10**6),
        "attributes": _pairs(attributes),
    }


def export(*spans, scope="app", resource=None):
    return {
        "resourceSpans": [
            {
                "resource": {"attributes": _pairs(resource or {})},
                "scopeSpans": [{"scope": {"name": scope}, "spans": spans}],
            }
        ]
    }


def stored_counts():
    return list(Call.objects.values_list(*COUNTS))


def _pairs(attributes):
    return [{"key": key, "value": _typed(value)} for key, value in attributes.items()]


def _typed(value):
    """A tuple is an array. A list or a dict is written as JSON, as tracers write them."""
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, tuple):
        return {"arrayValue": {"values": [_typed(item) for item in value]}}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}
