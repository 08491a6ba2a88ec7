"""What is remembered so that the sources of one call can be put together."""

from django.db import models

from ctxdash.store.models.projects import Project


class ErasedCall(models.Model):
    """A hash of an erased call's id, by which another source's account of it is turned away."""

    project = models.ForeignKey(
        Project, models.CASCADE, related_name="erased_calls", db_index=False
    )
    key = models.CharField(max_length=24)
    counts_key = models.CharField(max_length=24)  # Of its tokens, as some ids repeat.
    only_source = models.CharField(max_length=12, blank=True)  # Blank if several had told of it.
    made_before = models.DateTimeField()  # The end of the call's day.

    class Meta:
        indexes = [models.Index(fields=["project", "key"])]

    def __str__(self) -> str:
        return self.key


class WaitingMessages(models.Model):
    """A span's message events, which wait for the span or for the rest of them."""

    project = models.ForeignKey(
        Project, models.CASCADE, related_name="waiting_messages", db_index=False
    )
    key = models.CharField(max_length=24)  # The key that the span has as a call.
    sealed = models.BinaryField()  # Under a key made from the span's trace id and span id.
    seen_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint("project", "key", name="one_waiting_row_a_key")]

    def __str__(self) -> str:
        return self.key
