"""Keeps a database that doesn't answer from holding up every live call in turn."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import OperationalError

from ctxdash.store.outages import UNAVAILABLE

_SLOW_SECONDS = 1  # A quicker failure costs a call little, so the next may as well try again.
_PAUSE_SECONDS = 30

_paused_until = 0.0


@contextmanager
def without_waiting_again() -> Iterator[None]:
    """Runs a block that reads the database, or fails at once if one lately timed out."""
    global _paused_until
    started = time.monotonic()
    if started < _paused_until:
        raise OperationalError("The database lately timed out.")
    try:
        yield
    except UNAVAILABLE:
        failed = time.monotonic()
        if failed - started > _SLOW_SECONDS:
            _paused_until = failed + _PAUSE_SECONDS
        raise
