"""The record of each import, by command or by upload."""

from django.db import models
from django.urls import reverse
from django.utils import timezone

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

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("import", args=[self.pk])


class Undo(Job):
    """A job that removes the calls that an import added. Once it exists, the import adds no more."""

    target = models.OneToOneField(Import, models.CASCADE, related_name="undo")
    author = models.CharField(max_length=200, blank=True)
    calls_found = models.PositiveBigIntegerField(default=0)
    calls_removed = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Undo of import {self.target_id}"
