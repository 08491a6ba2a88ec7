"""Files that were uploaded for import."""

from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse

from ctxdash.store.models.imports import Import
from ctxdash.store.models.jobs import Job
from ctxdash.store.models.projects import Project, new_salt


class Upload(Job):
    """A file being imported. It lies in the data folder only until that ends."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="uploads")
    name = models.CharField(max_length=200)
    token = models.CharField(max_length=32, default=new_salt)
    size = models.PositiveBigIntegerField()
    bytes_read = models.PositiveBigIntegerField(default=0)
    model = models.CharField(max_length=100, blank=True)
    options = models.JSONField(default=dict)  # TableOptions.
    header = models.JSONField(null=True)  # Set while it waits to be told how to read it.
    report = models.JSONField(null=True)
    author = models.CharField(max_length=200, blank=True, default="")
    # Null until it begins to store calls.
    record = models.OneToOneField(Import, models.SET_NULL, null=True, related_name="upload")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("upload", args=[self.pk])

    @property
    def is_waiting(self) -> bool:
        return self.header is not None

    @property
    def path(self) -> Path:
        return settings.HOME / "uploads" / self.token
