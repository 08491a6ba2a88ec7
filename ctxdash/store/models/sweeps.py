from django.db import models

from ctxdash.store.models.projects import Project


class Sweep(models.Model):
    """A job that replays many policies. All its state is here, so any worker can resume it."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"
        FAILED = "failed"

    UNFINISHED = (State.QUEUED, State.RUNNING)

    project = models.ForeignKey(Project, models.CASCADE, related_name="sweeps")
    scope = models.TextField()  # The page's filters, by which the page finds it again.
    model = models.TextField(blank=True)
    since = models.DateTimeField(null=True)
    until = models.DateTimeField(null=True)
    last_call = (
        models.BigIntegerField()
    )  # Later calls are left out, so that points stay comparable.
    conversations = models.JSONField()  # The sample.
    population = models.PositiveIntegerField()
    policies = models.JSONField(default=list)  # Chosen by the first worker to take it.
    notices = models.JSONField(default=list)
    state = models.CharField(max_length=12, choices=State, default=State.QUEUED)
    attempts = models.PositiveIntegerField(default=0)  # Only the latest may write.
    created_at = models.DateTimeField(auto_now_add=True)
    heartbeat = models.DateTimeField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Sweep {self.pk} of {self.project}"


class SweepPoint(models.Model):
    sweep = models.ForeignKey(Sweep, models.CASCADE, related_name="points", db_index=False)
    number = models.PositiveIntegerField()  # Its place among the sweep's policies.
    report = models.JSONField()

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint("sweep", "number", name="one_point_a_policy")]

    def __str__(self) -> str:
        return f"Point {self.number}"
