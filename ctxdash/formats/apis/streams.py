"""What the streamed forms of all APIs share."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ctxdash.lib.json_depth import parse_json

_DATA_LINE = re.compile(r"^\ufeff?(?:data:[ \t]*|(?=\{))([^\r\n]+)", re.MULTILINE)  # Or NDJSON.


def sse_events(text: str) -> Iterator[dict[str, Any]]:
    """Yields the JSON objects in the text of a stream."""
    for match in _DATA_LINE.finditer(text):
        try:
            event = parse_json(match[1])
        except ValueError:
            continue  # [DONE], or the event that a hang-up cut short.
        if isinstance(event, dict):
            yield event


def latest_usage(earlier: Any, snapshot: object) -> Any:
    """Merges a stream's latest usage into the earlier one.

    The counters are running totals: overwrite, never add, and never with nothing.
    """
    if not isinstance(snapshot, Mapping):
        return earlier
    merged = dict(earlier) if isinstance(earlier, Mapping) else {}
    for name, value in snapshot.items():
        if isinstance(value, Mapping):
            merged[name] = latest_usage(merged.get(name), value)
        elif value or merged.get(name) is None:
            merged[name] = value
    return merged
