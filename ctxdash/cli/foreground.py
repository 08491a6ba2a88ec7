"""Carries out a job in the command's own process, and stops it when the command is stopped."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ctxdash.cli import base
from ctxdash.services import jobs

# What `kill`, a service manager and a closed terminal send. Windows has no SIGHUP.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def carry_out(lease: jobs.Lease[jobs.J], work: Callable[[jobs.Lease[jobs.J]], None]) -> None:
    """Does the work of a job claimed with `for_command`. Ctrl-C or a stop signal cancels it."""
    job = lease.job
    try:
        with _exiting_on_stop_signals():
            lease.carry_out(work)
    except (KeyboardInterrupt, SystemExit):
        jobs.cancel(type(job), job.pk)
        base.notice(f"Cancelled. To go on: --resume {job.pk}")
        raise


@contextmanager
def _exiting_on_stop_signals() -> Iterator[None]:
    """Turns a stop signal into SystemExit, with the exit code that a shell would report."""
    handled = []
    if threading.current_thread() is threading.main_thread():
        # One that is ignored, as under nohup, stays so.
        handled = [each for each in _STOP_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    for each in handled:
        signal.signal(each, lambda number, _frame: sys.exit(128 + number))
    try:
        yield
    finally:
        for each in handled:
            signal.signal(each, signal.SIG_DFL)
