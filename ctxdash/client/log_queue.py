"""Call records that wait in memory, and the thread that posts them to ctxdash."""

import threading
from collections import deque

from ctxdash.client.server import Server, logger

_MOST_BYTES = 64 << 20  # Beyond it, the oldest records are dropped.
_BATCH_BYTES = 2 << 20
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30
_WORTH_RETRYING = (408, 429, 502, 503, 504)


class LogQueue:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.dropped = 0
        self.is_answering = False  # Whether ctxdash took the last post.
        self.forget_threads()

    def forget_threads(self) -> None:
        """Starts afresh in a forked process. Its parent posts the records that were waiting."""
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._records: deque[bytes] = deque()
        self._bytes = 0
        self._is_posting = False  # A thread runs for as long as there are records.
        self._failures = 0  # Since the last post that got through.

    def put(self, record: bytes) -> None:
        with self._changed:
            self._records.append(record)
            self._bytes += len(record)
            self._drop_overflow()
            if not self._is_posting:
                threading.Thread(target=self._post_all, name="ctxdash-log", daemon=True).start()
                self._is_posting = True

    def flush(self, timeout: float) -> bool:
        """Waits until all is posted, a post fails, or time is up. Tells whether all was posted."""
        with self._changed:
            failures = self._failures
            if failures:
                self._hurry.set()
            self._changed.wait_for(
                lambda: not self._is_posting or self._failures > failures, timeout
            )
            return not self._is_posting

    def _post_all(self) -> None:
        while batch := self._take_batch():
            problem = self._post(batch)
            self.is_answering = not problem
            if problem:
                self._hurry.wait(self._put_back(batch, problem))
                self._hurry.clear()
            else:
                self._failures = 0

    def _take_batch(self) -> list[bytes]:
        batch: list[bytes] = []
        size = 0
        with self._changed:
            while self._records and (not batch or size + len(self._records[0]) <= _BATCH_BYTES):
                batch.append(self._records.popleft())
                size += len(batch[-1])
            self._bytes -= size
            if not batch:
                self._is_posting = False
                self._changed.notify_all()
        return batch

    def _post(self, batch: list[bytes]) -> str:
        """Posts the records, and says what went wrong if they should be posted again.

        That is safe, since each has an id.
        """
        try:
            status, body = self._server.ask("POST", "/calls", content=b"\n".join(batch))
        except Exception as error:
            return type(error).__name__
        if status in _WORTH_RETRYING:
            return f"status {status}"
        if status != 200:
            logger.warning("ctxdash didn't take every call (status %s): %r", status, body[:300])
        return ""

    def _put_back(self, batch: list[bytes], problem: str) -> float:
        """Returns the records to the queue, and gives the pause before the next try."""
        with self._changed:
            if not self._failures:
                logger.warning("Calls wait to be logged, as ctxdash is away (%s).", problem)
            self._records.extendleft(reversed(batch))
            self._bytes += sum(map(len, batch))
            self._drop_overflow()
            self._failures += 1
            self._changed.notify_all()
            doublings = min(self._failures - 1, 10)
        return min(_FIRST_PAUSE_SECONDS * 2**doublings, _LONGEST_PAUSE_SECONDS)

    def _drop_overflow(self) -> None:
        while self._bytes > _MOST_BYTES:
            self._bytes -= len(self._records.popleft())
            if self.dropped % 1000 == 0:
                logger.warning("Too many calls wait to be logged, so the oldest are dropped.")
            self.dropped += 1
