"""What the streamed forms of all APIs share."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ctxdash.lib.json_depth import parse_json

_LINE_END = re.compile(r"\r\n|\r|\n")
_EVENT_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")


class EventSplitter:
    """Cuts a stream of server-sent events into whole events, without changing a byte."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []  # Of the unfinished event. Each is searched only once.
        self._tail = b""  # Its last two bytes, which may be the first of two line ends.
        self._ended_in_cr = False

    @property
    def unfinished(self) -> bytes:
        return b"".join(self._pieces)

    def feed(self, chunk: bytes) -> list[bytes]:
        """Gives the events that this chunk completes, each with its closing blank line."""
        events = []
        if self._ended_in_cr and chunk.startswith(b"\n"):  # The rest of the last event's CRLF.
            events.append(b"\n")
            chunk = chunk[1:]
        start = 0
        for match in _EVENT_END.finditer(self._tail + chunk):
            stop = match.end() - len(self._tail)
            events.append(self.unfinished + chunk[start:stop])
            self._pieces = []
            start = stop
        rest = chunk[start:]
        self._ended_in_cr = not rest and chunk.endswith(b"\r")
        self._tail = (rest if start else self._tail + rest)[-2:]
        self._pieces.append(rest)
        return events


def sse_events(text: str) -> Iterator[dict[str, Any]]:
    """Yields the JSON objects in the text of a stream: server-sent events, or NDJSON."""
    data: list[str] = []
    for line in _LINE_END.split(text):
        line = line.removeprefix("\ufeff")
        if line.startswith("data:"):
            data.append(line.removeprefix("data:"))
        elif line.startswith("{"):
            data.append(line)
        elif not line:
            yield from _objects_in(data)
            data = []
    yield from _objects_in(data)


def _objects_in(data: list[str]) -> Iterator[dict[str, Any]]:
    """Reads one event's data lines. Logs that drop blank lines have an event on each."""
    if not data:
        return
    try:
        event = parse_json("\n".join(data))
    except ValueError:  # Or it is [DONE], or the event that a hang-up cut short.
        if len(data) > 1:
            for line in data:
                yield from _objects_in([line])
        return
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
