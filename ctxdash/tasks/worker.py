"""The worker process, and its watch over jobs that no message will bring back."""

import logging
import sqlite3
import threading
import time
import warnings
from contextlib import closing

from celery.beat import Scheduler, Service
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import close_old_connections
from kombu.transport.sqlalchemy import Transport

from ctxdash.services.jobs import waiting
from ctxdash.tasks import RUNNERS, app, send, upkeep

_WATCH_SECONDS, _BEAT_RETRY_SECONDS = 3, 30
_SENT_AT_ONCE = 50
_THREADS = 6  # Most jobs only wait for a model.

logger = logging.getLogger(__name__)


def run_worker() -> None:
    Transport.polling_interval = 0.2  # As a transport option it would reach SQLAlchemy, and crash.
    warnings.filterwarnings("ignore", category=SecurityWarning)  # About root; we unpickle nothing.
    threading.Thread(target=_watch, daemon=True).start()
    threading.Thread(target=_beat, daemon=True).start()
    app.worker_main(
        [
            "--quiet", "worker", "--pool=threads", f"--concurrency={_THREADS}", "--loglevel=ERROR",
            "--without-gossip", "--without-mingle", "--without-heartbeat",
        ]
    )  # fmt: skip


def _beat() -> None:
    """Celery beat, in every worker, so that there is no other process to keep alive."""
    time.sleep(_WATCH_SECONDS)
    while True:
        try:
            upkeep.delay()  # Or a server that is restarted every hour would never get to it.
            Service(app, scheduler_cls=Scheduler).start()
        except Exception as error:
            logger.warning("Beat is waiting for the broker: %s", type(error).__name__)
        time.sleep(_BEAT_RETRY_SECONDS)


def _watch() -> None:
    """A task that was running when its worker was killed is lost to the broker."""
    while True:
        time.sleep(_WATCH_SECONDS)
        try:
            for kind in RUNNERS:
                for job in list(waiting(kind).only("pk")[:_SENT_AT_ONCE]):
                    send(job)
            _prune_embedded_broker()
        except Exception as error:
            logger.warning("Couldn't look for waiting jobs: %s", error)
        finally:
            close_old_connections()


def _prune_embedded_broker() -> None:
    """It only hides the messages that it has delivered."""
    if settings.EMBEDDED_BROKER.exists():
        with closing(sqlite3.connect(settings.EMBEDDED_BROKER)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")
