"""Logs finished calls on one thread, so that no reply waits for the database."""

import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

from django.db import IntegrityError, connection

from ctxdash.gateway.held_histories import wait_for_earlier_call
from ctxdash.lib.i18n import gettext_noop
from ctxdash.services.live.call_log import CallEnding, log_call
from ctxdash.services.live.calls import LiveCall
from ctxdash.services.live.faults import log_error, record_fault
from ctxdash.store.models import Project
from ctxdash.store.outages import UNAVAILABLE
from ctxdash.tasks import send

SECONDS_BEFORE_TRIES = (0, 0.5, 2, 10, 30)  # While the database is away.
_MAX_BACKLOG = 2000
_STATE_WAIT_SECONDS = 0.25


class _ConversationKey(NamedTuple):
    project_id: int
    name: str


class _Loss(NamedTuple):
    """Why calls of a project weren't fully logged."""

    project: Project
    cause: str


class LogQueue:
    def __init__(self) -> None:
        self._writer = ThreadPoolExecutor(max_workers=1, thread_name_prefix="log")
        # Jobs are sent from another thread, as a broker that is down takes its time to say so.
        self._job_sender = ThreadPoolExecutor(max_workers=1, thread_name_prefix="send")
        self._free_slots = threading.Semaphore(_MAX_BACKLOG)
        self._state_writes: dict[_ConversationKey, Future[None]] = {}
        self._losses: Counter[_Loss] = Counter()

    def submit(self, call: LiveCall, ending: CallEnding) -> None:
        """Queues a call to be logged, or counts it as lost if the queue is full. Never blocks."""
        if not self._free_slots.acquire(blocking=False):
            self._losses[_Loss(call.project, gettext_noop("too many calls were waiting"))] += 1
            return
        write = self._writer.submit(self._write, call, ending)
        if call.conversation and call.trim and call.trim.has_new_state:
            key = _ConversationKey(call.project.pk, call.conversation.name)
            self._state_writes[key] = write
            write.add_done_callback(lambda _: self._state_writes.pop(key, None))

    def wait_for_state(self, call: LiveCall) -> None:
        """Waits briefly for the state of the conversation's last call, if that is still queued.

        Without the last cut, this call would make another, and lose the provider's cache.
        """
        if call.conversation is None:
            return
        key = _ConversationKey(call.project.pk, call.conversation.name)
        if write := self._state_writes.get(key):
            wait([write], _STATE_WAIT_SECONDS)

    def flush(self, seconds: float = 30) -> None:
        """Waits for the calls queued so far, and closes the writer's database connection."""
        # In a lambda, so that `connection` is looked up on the writer's thread.
        wait([self._writer.submit(lambda: connection.close())], seconds)

    def _write(self, call: LiveCall, ending: CallEnding) -> None:
        try:
            self._log_with_retries(call, ending)
        except UNAVAILABLE:
            self._losses[
                _Loss(call.project, gettext_noop("the database was busy, full or away"))
            ] += 1
        except Exception as error:
            self._losses[_Loss(call.project, log_error(error))] += 1
            with suppress(Exception):
                self._log_the_bill(call, ending)
        finally:
            self._free_slots.release()
        self._record_losses()

    def _log_the_bill(self, call: LiveCall, ending: CallEnding) -> None:
        """Logs a call without its messages, or else without the response that can't be read."""
        history = call.history
        call.history = None
        call.trim = None
        try:
            self._log_with_retries(call, ending)
        except ValueError:
            call.history = history  # From which its input is estimated.
            self._log_with_retries(call, ending.without_response())

    def _log_with_retries(self, call: LiveCall, ending: CallEnding) -> None:
        for seconds in SECONDS_BEFORE_TRIES:
            time.sleep(seconds)
            try:
                wait_for_earlier_call(call)
                if summary_job := log_call(call, ending):
                    self._job_sender.submit(send, summary_job)
                return
            except UNAVAILABLE:
                connection.close()
                if seconds == SECONDS_BEFORE_TRIES[-1]:
                    raise

    def _record_losses(self) -> None:
        """Stores the counts of lost calls as faults. While the database is away, they are kept."""
        for loss in list(self._losses):
            try:
                record_fault(loss.project, "logging", loss.cause, self._losses[loss])
            except IntegrityError:
                pass  # Its project has been deleted.
            except UNAVAILABLE:
                continue
            del self._losses[loss]


log_queue = LogQueue()
