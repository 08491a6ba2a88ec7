"""Thin Celery wrappers. A message carries only an id; a job's state is in the database."""

import logging
from collections.abc import Callable

from celery import Celery
from django.db import close_old_connections

from ctxdash.services.live.summaries import run_summary
from ctxdash.services.recall.runs import run_recall
from ctxdash.services.sweeps import run_sweep
from ctxdash.services.uploads import run_upload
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


@app.task(name="ctxdash.job")
def run_job(kind: str, pk: int) -> None:
    try:
        next(run for model, run in RUNNERS.items() if model.__name__ == kind)(pk)
    finally:
        close_old_connections()


def send(job: Job) -> None:
    """If the broker is down, the job waits in the database until a worker looks for it."""
    try:
        run_job.apply_async((type(job).__name__, job.pk), retry=False)
    except Exception as error:
        logger.warning("Job %s is waiting for the broker: %s", job.pk, type(error).__name__)
