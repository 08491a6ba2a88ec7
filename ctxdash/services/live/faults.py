"""Failures that the gateway hid from the user, for the dashboard to show."""

import logging
import traceback

from django.db.models import F
from django.utils import timezone

from ctxdash.store.models import Fault, Project

logger = logging.getLogger(__name__)


def cause_of_fault(error: BaseException) -> str:
    """Logs where it arose, but not its message, which can quote a prompt or a key."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("%s in the gateway:\n%s", type(error).__name__, frames)
    return type(error).__name__


def note_fault(project: Project, stage: str, cause: str, times: int = 1) -> None:
    fault, _ = Fault.objects.get_or_create(project=project, stage=stage)
    Fault.objects.filter(pk=fault.pk).update(
        cause=cause[:300], count=F("count") + times, last_at=timezone.now()
    )
