"""The files that imports have read, so that an unchanged one is skipped."""

from django.db import models

from ctxdash.store.models.projects import Project


class ReadFile(models.Model):
    """A file as it was when it was last read to its end. Its path is kept only as a keyed hash."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="read_files", db_index=False)
    path_key = models.CharField(max_length=24)
    version_key = models.CharField(max_length=24)  # Of its size, its time and how it was read.

    class Meta:
        constraints = [models.UniqueConstraint("project", "path_key", name="one_row_a_read_file")]

    def __str__(self) -> str:
        return self.path_key
