"""Thin Celery wrappers. A message carries only an id; a job's state is in the database."""

import logging
import time
from collections.abc import Callable

from celery import Celery
from django.conf import settings
from django.db import close_old_connections

from ctxdash.services.ingest.uploads import run_upload
from ctxdash.services.live.summary_worker import run_summary
from ctxdash.services.recall.runs import run_recall
from ctxdash.services.tune.sweeps import run_sweep
from ctxdash.services.upkeep import run_upkeep
from ctxdash.store.models import Job, RecallRun, SummaryJob, Sweep, Upload

RUNNERS: dict[type[Job], Callable[[int], None]] = {
    Sweep: run_sweep,
    RecallRun: run_recall,
    SummaryJob: run_summary,
    Upload: run_upload,
}

logger = logging.getLogger(__name__)

app = Celery("ctxdash")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.beat_schedule = {
    "upkeep": {"task": "ctxdash.upkeep", "schedule": 3600, "options": {"expires": 3600}}
}

_PROBE_SECONDS = 5
_probe = (0.0, False)  # Until when it holds, and whether the broker was down.


@app.task(name="ctxdash.job")
def run_job(kind: str, pk: int) -> None:
    try:
        next(run for model, run in RUNNERS.items() if model.__name__ == kind)(pk)
    finally:
        close_old_connections()


@app.task(name="ctxdash.upkeep")
def upkeep() -> None:
    try:
        run_upkeep()
    finally:
        close_old_connections()


def is_broker_down() -> bool:
    """Looks at most every few seconds, as every page asks."""
    global _probe
    if settings.CELERY_BROKER_URL.startswith("sqla+"):
        return False
    if time.monotonic() > _probe[0]:
        try:
            with app.connection_for_write(connect_timeout=1) as broker:
                broker.ensure_connection(max_retries=0)
            is_down = False
        except Exception:
            is_down = True
        _probe = (time.monotonic() + _PROBE_SECONDS, is_down)
    return _probe[1]


def send(job: Job) -> None:
    """If the broker is down, the job waits in the database until a worker looks for it."""
    if is_broker_down():
        return
    try:
        run_job.apply_async((type(job).__name__, job.pk), retry=False)
    except Exception as error:
        logger.warning("Job %s is waiting for the broker: %s", job.pk, type(error).__name__)
