"""Rehearsals, the logged calls that they ask again, and the answers."""

from functools import cached_property

from django.db import models
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from ctxdash.store.models.calls import Call, Toolset
from ctxdash.store.models.conversations import Conversation
from ctxdash.store.models.jobs import Job
from ctxdash.store.models.projects import Project
from ctxdash.trim import Policy


class Rehearsal(Job):
    """A job that asks a model a sample of logged calls, with full and with trimmed history."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="rehearsals")
    author = models.CharField(max_length=200)
    policy_definition = models.JSONField()
    model = models.CharField(max_length=500)
    judge_model = models.CharField(max_length=500, blank=True)
    max_answer_tokens = models.PositiveIntegerField()
    cap_usd = models.DecimalField(max_digits=12, decimal_places=6, null=True)
    sampled = models.PositiveIntegerField(default=0)  # Erasure and retention may leave fewer.
    too_long = models.PositiveIntegerField(default=0)  # Calls that the model can't take.
    uncut = models.PositiveIntegerField(default=0)  # Drawn, but left whole by the library.
    log = models.ForeignKey(Conversation, models.SET_NULL, null=True)  # Holds its own calls.

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return _("Rehearsal {0}").format(self.pk)

    def get_absolute_url(self) -> str:
        return reverse("rehearsal", args=[self.pk])

    @cached_property
    def policy(self) -> Policy:
        return Policy.from_dict(self.policy_definition)


class RehearsedCall(models.Model):
    """One call of a rehearsal's sample. It goes when its conversation, or that one's text, does."""

    rehearsal = models.ForeignKey(Rehearsal, models.CASCADE, related_name="calls")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="rehearsed_calls")
    call_key = models.CharField(max_length=24)  # It outlasts the row, which late usage replaces.
    number = models.PositiveIntegerField()  # Among its conversation's calls, from 1.
    ranges = models.JSONField()  # Its full history.
    toolset = models.ForeignKey(
        Toolset, models.DO_NOTHING, null=True, db_index=False, db_constraint=False
    )

    # These are set once the library has trimmed it. In `trimmed`, a message that is sent as it
    # was stands as its index in the full history.
    trimmed = models.JSONField(null=True)
    tokens_before = models.PositiveIntegerField(default=0)
    tokens_after = models.PositiveIntegerField(default=0)
    has_guessed_calls = models.BooleanField(default=False)  # They were read back from plain text.
    has_guessed_tools = models.BooleanField(default=False)  # Their schemas weren't stored.

    comparison = models.JSONField(null=True)  # See rehearsal.comparison.
    is_fine = models.BooleanField(null=True)  # A person's mark on the trimmed answer.
    marked_by = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Rehearsed call {self.pk}"


class RehearsalAnswer(models.Model):
    """What a model said, redacted, and kept so that a resumed rehearsal needn't pay for it again."""

    rehearsed = models.ForeignKey(
        RehearsedCall, models.CASCADE, related_name="answers", db_index=False
    )
    question = models.CharField(max_length=30)  # A prompt, or the pair that the judge was shown.
    text = models.TextField(blank=True)
    tool_calls = models.JSONField(default=list)
    was_cut_short = models.BooleanField(default=False)
    fault = models.TextField(blank=True)
    was_refused = models.BooleanField(default=False)  # The fault lay in the request itself.
    call = models.ForeignKey(Call, models.SET_NULL, null=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint("rehearsed", "question", name="one_answer_a_question")
        ]

    def __str__(self) -> str:
        return f"Answer {self.pk}"
