"""One call of a model, from the request to send to its record in the log."""

import time
import uuid
from collections.abc import Iterable
from types import TracebackType
from typing import Any, Self

from ctxdash.client import records
from ctxdash.client.bodies import Body
from ctxdash.client.following import Followed
from ctxdash.client.log_queue import LogQueue
from ctxdash.client.server import logger


class Call:
    """Send `request` inside a `with` block, and set `response` or call `add_event` there.

    The call is logged as the block ends, and so is any exception, which goes on to the app.
    """

    def __init__(self, log: LogQueue, given: Body, followed: Followed, labels: Body) -> None:
        self.request = followed.request
        self.state = followed.state
        self.response: Any = None
        self._log = log
        self._events: list[Any] = []
        self._record = {"id": f"lib-{uuid.uuid4().hex}", **labels}
        self._started = time.monotonic()
        try:
            # Written now, since the app may add the reply to its history before the block ends.
            self._request_json = _request_json(given, followed)
        except Exception:
            logger.warning("The request can't be logged.", exc_info=True)
            self._request_json = "{}"

    def __enter__(self) -> Self:
        self._record["timestamp"] = time.time()
        self._started = time.monotonic()
        return self

    def add_event(self, event: Any) -> None:
        """Notes one event, or chunk, of a streamed response."""
        self.note_first_token()
        self._events.append(event)

    def note_first_token(self) -> None:
        self._record.setdefault("ttft_ms", self._milliseconds())

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            record = {**self._record, "latency_ms": self._milliseconds(), **self._outcome(error)}
            self._log.put(_joined([self._request_json, records.as_json(record)]).encode())
        except Exception:
            logger.warning("The call can't be logged.", exc_info=True)

    def _outcome(self, error: BaseException | None) -> dict[str, Any]:
        if self.response is not None:
            return {"response": self.response}
        if self._events:
            return {"response_events": self._events}
        if error is None:
            raise ValueError("set call.response, or call add_event, inside the `with` block")
        return records.failure_fields(error)

    def _milliseconds(self) -> int:
        return round(1000 * (time.monotonic() - self._started))


def _request_json(given: Body, followed: Followed) -> str:
    """Writes the record's `request` and `trim`, as one JSON object."""
    original = records.logged_request(given)
    if followed.report is None:
        return records.as_json({"request": original})
    sent = original if followed.request == given else records.logged_request(followed.request)
    trim = {**followed.report, "original": records.changed_fields(original, sent)}
    return records.as_json({"request": sent, "trim": trim})


def _joined(objects: Iterable[str]) -> str:
    """Joins JSON objects into one, without parsing a long history again."""
    return "{" + ",".join(text[1:-1] for text in objects if text != "{}") + "}"
