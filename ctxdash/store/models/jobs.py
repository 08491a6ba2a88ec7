"""The columns that every background job has."""

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Job(models.Model):
    """Work for a worker. All its state is in the database, so any worker can resume it."""

    class State(models.TextChoices):
        QUEUED = "queued", _("queued")
        RUNNING = "running", _("running")
        DONE = "done", _("done")
        CANCELLED = "cancelled", _("cancelled")
        FAILED = "failed", _("failed")

    UNFINISHED = (State.QUEUED, State.RUNNING)

    state = models.CharField(max_length=12, choices=State, default=State.QUEUED)
    notices = models.JSONField(default=list)
    attempts = models.PositiveIntegerField(default=0)  # Only the latest may write.
    is_held = models.BooleanField(default=False)  # Even if cancelled, a worker is still in it.
    held_by_command = models.BooleanField(
        default=False
    )  # A command, and no worker, last claimed it.
    created_at = models.DateTimeField(auto_now_add=True)
    heartbeat = models.DateTimeField(default=timezone.now)  # While queued: when it is due.

    class Meta:
        abstract = True

    @property
    def is_unfinished(self) -> bool:
        return self.state in self.UNFINISHED
