"""The record of each import, by command or by upload."""

from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_noop

from ctxdash.store.models.jobs import Job
from ctxdash.store.models.projects import Project


class Import(models.Model):
    """One run of `ctxdash import`, or one upload. The calls that it added point at it."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="imports")
    name = models.CharField(max_length=200)  # Of its first file or folder, without the path.
    other_paths = models.PositiveIntegerField(default=0)  # How many more the command was given.
    author = models.CharField(max_length=200, blank=True)  # Empty for a command.
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)  # Null while it runs, or if it was cut short.
    tally = models.JSONField(default=dict)  # ImportCounts, saved with each batch of calls.
    # Each model's calibration samples when it began, for an undo to put back those it pushed out.
    samples_before = models.JSONField(default=dict)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("import", args=[self.pk])

    @property
    def calls_added(self) -> int:
        return int(self.tally.get("added", 0))

    @property
    def state(self) -> str:
        """What sets it apart from an import that ran to its end and stands, if anything."""
        if hasattr(self, "undo"):
            is_done = self.undo.state == Job.State.DONE
            return gettext_noop("undone") if is_done else gettext_noop("being undone")
        return "" if self.ended_at else gettext_noop("running, or cut short")


class Undo(Job):
    """A job that removes the calls that an import added. Once it exists, the import adds no more."""

    target = models.OneToOneField(Import, models.CASCADE, related_name="undo")
    author = models.CharField(max_length=200, blank=True)
    calls_found = models.PositiveBigIntegerField(default=0)
    calls_removed = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Undo of import {self.target_id}"
