"""The worker process: Celery's worker, and one loop that sends it whatever is due."""

import logging
import sqlite3
import threading
import time
import warnings
from contextlib import closing

from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import close_old_connections
from kombu.transport.sqlalchemy import Transport

from ctxdash.services.jobs import cancel_abandoned, waiting
from ctxdash.tasks import RUNNERS, app, publish, send, upkeep

_WATCH_SECONDS = 3
_UPKEEP_SECONDS = 3600
_SENT_AT_ONCE = 50
_THREADS = 6  # Most jobs only wait for a model.

logger = logging.getLogger(__name__)


def run_worker() -> None:
    Transport.polling_interval = 0.2  # As a transport option it would reach SQLAlchemy, and crash.
    warnings.filterwarnings("ignore", category=SecurityWarning)  # About root; we unpickle nothing.
    threading.Thread(target=_watch, daemon=True).start()
    app.worker_main(
        [
            "--quiet", "worker", "--pool=threads", f"--concurrency={_THREADS}", "--loglevel=ERROR",
            "--without-gossip", "--without-mingle", "--without-heartbeat",
        ]
    )  # fmt: skip


def _watch() -> None:
    """Sends the waiting jobs every few seconds, and the upkeep every hour.

    It runs in every worker, so that there is no scheduler to keep alive.
    """
    upkeep_due = time.monotonic()  # At once, or a server restarted hourly would never get to it.
    while True:
        time.sleep(_WATCH_SECONDS)
        if time.monotonic() >= upkeep_due and publish(upkeep, expires=_UPKEEP_SECONDS):
            upkeep_due = time.monotonic() + _UPKEEP_SECONDS
        try:
            _send_waiting_jobs()
            _prune_embedded_broker()
        except Exception as error:
            logger.warning("Couldn't look for waiting jobs: %s", error)
        finally:
            close_old_connections()


def _send_waiting_jobs() -> None:
    """Sends the jobs that no message may bring.

    Their worker was killed, or the broker was down, or they were put off until later.
    """
    for kind in RUNNERS:
        cancel_abandoned(kind)
        for job in list(waiting(kind).only("pk")[:_SENT_AT_ONCE]):
            send(job)


def _prune_embedded_broker() -> None:
    """Deletes delivered messages. Kombu only hides them, so its file would grow for ever."""
    if settings.EMBEDDED_BROKER.exists():
        with closing(sqlite3.connect(settings.EMBEDDED_BROKER)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")
