"""Thin Celery wrappers. A message carries only an id; a job's state is in the database."""

import logging
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from celery import Celery, Task
from django.conf import settings
from django.db import close_old_connections

from ctxdash.services.costs.repricing import run_repricing
from ctxdash.services.ingest.undoing import run_undo
from ctxdash.services.ingest.uploads import run_upload
from ctxdash.services.live.summary_worker import run_summary
from ctxdash.services.recall.runs import run_recall
from ctxdash.services.rehearsal.runs import run_rehearsal
from ctxdash.services.tune.sweeps import run_sweep
from ctxdash.services.upkeep import run_upkeep
from ctxdash.store.models import (
    Job,
    RecallRun,
    Rehearsal,
    Repricing,
    SummaryJob,
    Sweep,
    Undo,
    Upload,
)

RUNNERS: dict[type[Job], Callable[[int], None]] = {
    Sweep: run_sweep,
    RecallRun: run_recall,
    Rehearsal: run_rehearsal,
    Repricing: run_repricing,
    SummaryJob: run_summary,
    Undo: run_undo,
    Upload: run_upload,
}

_PROBE_SECONDS = 5

logger = logging.getLogger(__name__)

app = Celery("ctxdash")
app.config_from_object("django.conf:settings", namespace="CELERY")


@app.task(name="ctxdash.job")
def run_job(kind: str, pk: int) -> None:
    """Runs a job. `kind` is the name of its model's class."""
    runners = {model.__name__: run for model, run in RUNNERS.items()}
    try:
        runners[kind](pk)
    finally:
        close_old_connections()


@app.task(name="ctxdash.upkeep")
def upkeep() -> None:
    try:
        run_upkeep()
    finally:
        close_old_connections()


def send(job: Job) -> None:
    """Asks a worker to run the job. If the broker is down, a worker finds it later by itself."""
    publish(run_job, type(job).__name__, job.pk)


def publish(task: Task, *arguments: object, **options: Any) -> bool:
    """Hands a task to the broker without waiting for one that is down. Tells whether it went."""
    if is_broker_down():
        return False
    try:
        task.apply_async(arguments, retry=False, **options)
    except Exception as error:
        logger.warning("%s%s waits for the broker: %s", task.name, arguments, type(error).__name__)
        return False
    return True


def is_broker_down() -> bool:
    """Tells whether the broker can't be reached. Every page asks, so an answer is kept a while."""
    if settings.CELERY_BROKER_URL.startswith("sqla+"):  # The embedded broker is only a file.
        return False
    return not _can_connect(period=time.monotonic() // _PROBE_SECONDS)


@lru_cache(maxsize=1)
def _can_connect(period: float) -> bool:
    """Tries the broker, once for each value of `period`."""
    try:
        with app.connection_for_write(connect_timeout=1) as broker:
            broker.ensure_connection(max_retries=0)
    except Exception:
        return False
    return True
