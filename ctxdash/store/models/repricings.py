"""Jobs that price stored calls again."""

from django.db import models

from ctxdash.store.models.jobs import Job


class Repricing(Job):
    """Prices again the calls that a change of prices, or of our way of pricing, bears on."""

    # The models' names or aliases. Null for a correction, which looks at every call's raw usage.
    names = models.JSONField(null=True)
    last_conversation = models.BigIntegerField(default=0)  # They are taken in the order of ids.
    done = models.PositiveBigIntegerField(default=0)  # Conversations.
    total = models.PositiveBigIntegerField(null=True)  # Null until they have been counted.

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Repricing {self.pk}"
