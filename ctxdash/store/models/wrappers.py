"""What is remembered of OpenTelemetry spans, so that each traced call counts once."""

from django.db import models

from ctxdash.store.models.projects import Project


class Wrapper(models.Model):
    """A span that is no call itself, kept since those above and beneath it may come in any batch."""

    MANY = "many"

    project = models.ForeignKey(Project, models.CASCADE, related_name="wrappers", db_index=False)
    key = models.CharField(max_length=24)  # The key that it would have as a call.
    parent_key = models.CharField(max_length=24, blank=True)
    call_key = models.CharField(max_length=24, blank=True)  # Of the call beneath it, or MANY.
    seen_on = models.DateField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint("project", "key", name="one_wrapper_a_key")]

    def __str__(self) -> str:
        return self.key
