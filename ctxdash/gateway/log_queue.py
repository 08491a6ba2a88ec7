"""Logs finished calls on one thread, so that no reply waits for the database."""

import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, NamedTuple

from django.db import IntegrityError, connection

from ctxdash.providers.usage import Status
from ctxdash.services.live.calls import LiveCall
from ctxdash.services.live.faults import cause_of_fault, note_fault
from ctxdash.store.models import Project
from ctxdash.store.outages import UNAVAILABLE
from ctxdash.tasks import send

WAITS = (0, 0.5, 2, 10, 30)  # Seconds before each try, while the database is away.
_LONGEST_BACKLOG = 2000
_STATE_SECONDS = 0.25


class Ending(NamedTuple):
    record: dict[str, Any]
    status: Status | None = None
    code: str = ""


class LogQueue:
    def __init__(self) -> None:
        self._writer, self._sender = ThreadPoolExecutor(1, "log"), ThreadPoolExecutor(1, "send")
        self._room = threading.Semaphore(_LONGEST_BACKLOG)
        self._states: dict[tuple[int, str], Future[None]] = {}
        self._lost: Counter[tuple[Project, str]] = Counter()

    def submit(self, call: LiveCall, ending: Ending) -> None:
        if not self._room.acquire(blocking=False):
            self._lost[call.project, "too many calls were waiting"] += 1
            return
        written = self._writer.submit(self._write, call, ending)
        if call.thread and call.trim and call.trim.has_new_state:
            key = (call.project.pk, call.thread.name)
            self._states[key] = written
            written.add_done_callback(lambda _: self._states.pop(key, None))

    def wait_for_state(self, call: LiveCall) -> None:
        """Without the last cut, this call would make another, and lose the provider's cache."""
        if written := call.thread and self._states.get((call.project.pk, call.thread.name)):
            wait([written], _STATE_SECONDS)

    def flush(self, seconds: float = 30) -> None:
        wait([self._writer.submit(lambda: connection.close())], seconds)

    def _write(self, call: LiveCall, ending: Ending) -> None:
        try:
            self._persist(call, ending)
        except UNAVAILABLE:
            self._lost[call.project, "the database was busy, full or away"] += 1
        except Exception as error:
            self._lost[call.project, cause_of_fault(error)] += 1
            call.history = call.trim = None
            with suppress(Exception):  # The bill is worth having even without the messages.
                self._persist(call, ending)
        finally:
            self._room.release()
        for key in list(self._lost):
            with suppress(*UNAVAILABLE):
                with suppress(IntegrityError):  # Its project has been deleted.
                    note_fault(key[0], "logging", key[1], self._lost[key])
                del self._lost[key]

    def _persist(self, call: LiveCall, ending: Ending) -> None:
        for seconds in WAITS:
            time.sleep(seconds)
            try:
                if job := call.log(*ending):
                    self._sender.submit(
                        send, job
                    )  # A broker that is down takes its time to say so.
                return
            except UNAVAILABLE:
                connection.close()
                if seconds == WAITS[-1]:
                    raise


log_queue = LogQueue()
