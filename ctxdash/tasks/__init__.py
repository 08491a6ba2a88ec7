"""Thin Celery wrappers. A message carries only an id; a job's state is in the database."""

import logging

from celery import Celery
from django.db import close_old_connections

from ctxdash.services import sweeps

logger = logging.getLogger(__name__)

app = Celery("ctxdash")
app.config_from_object("django.conf:settings", namespace="CELERY")


@app.task(name="ctxdash.sweep")
def sweep(pk: int) -> None:
    try:
        sweeps.run_sweep(pk)
    finally:
        close_old_connections()


def send_sweep(pk: int) -> None:
    """If the broker is down, the sweep waits in the database until a worker looks for it."""
    try:
        sweep.apply_async((pk,), retry=False)
    except Exception as error:
        logger.warning("Sweep %s is waiting for the broker: %s", pk, type(error).__name__)
