"""Recall runs, their scenarios and their results."""

from functools import cached_property

from django.db import models
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from ctxdash.recall import Outcome, Scenario
from ctxdash.store.models.calls import Call
from ctxdash.store.models.conversations import Conversation
from ctxdash.store.models.jobs import Job
from ctxdash.store.models.projects import Project
from ctxdash.trim import Policy


class OwnScenario(models.Model):
    """A scenario added to the suite that ships. With a shipped one's name, it replaces it."""

    project = models.ForeignKey(
        Project, models.CASCADE, related_name="scenarios", db_index=False, verbose_name=_("project")
    )
    name = models.CharField(max_length=200, verbose_name=_("name"))
    definition = models.JSONField()
    source = models.ForeignKey(Conversation, models.CASCADE, null=True, editable=False)

    class Meta:
        ordering = ["name"]
        verbose_name = _("scenario")
        verbose_name_plural = _("scenarios")
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_scenario_a_name")
        ]

    def __str__(self) -> str:
        return f"#{self.pk}"  # The admin's log keeps this, and a name can quote a conversation.

    @property
    def scenario(self) -> Scenario:
        return Scenario.model_validate(self.definition)


class RecallRun(Job):
    """A job that plays scenarios under several policies.

    It holds copies of both, so later edits can't change its meaning.
    """

    project = models.ForeignKey(Project, models.CASCADE, related_name="recall_runs")
    author = models.CharField(max_length=200)
    scenario_definitions = models.JSONField()
    policy_definitions = models.JSONField()  # Full history first.
    model = models.CharField(max_length=500, blank=True)
    summary_model = models.CharField(max_length=500, blank=True)
    repeats = models.PositiveSmallIntegerField()
    cap_usd = models.DecimalField(max_digits=12, decimal_places=6, null=True)
    sources = models.ManyToManyField(Conversation, related_name="quoting_runs")  # Of its scenarios.
    log = models.ForeignKey(Conversation, models.SET_NULL, null=True)  # Holds its calls.

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return _("Run {0}").format(self.pk)

    def get_absolute_url(self) -> str:
        return reverse("recall_run", args=[self.pk])

    @cached_property
    def scenarios(self) -> list[Scenario]:
        return [Scenario.model_validate(each) for each in self.scenario_definitions]

    @cached_property
    def policies(self) -> list[Policy]:
        return [Policy.from_dict(each) for each in self.policy_definitions]


class Trial(models.Model):
    """One scenario, played under one policy."""

    run = models.ForeignKey(RecallRun, models.CASCADE, related_name="trials", db_index=False)
    scenario = models.PositiveIntegerField()  # Its place in the run, like the policy's.
    policy = models.PositiveIntegerField()
    presence = models.JSONField()  # These are the fields of Played.
    dropped_at = models.PositiveIntegerField(null=True)
    input_tokens = models.PositiveIntegerField()
    prompt = models.JSONField()
    summary = models.TextField(blank=True)
    reasons = models.JSONField()

    class Meta:
        ordering = ["scenario", "policy"]
        constraints = [
            models.UniqueConstraint("run", "scenario", "policy", name="one_trial_a_cell")
        ]

    def __str__(self) -> str:
        return f"Trial {self.pk}"

    @property
    def in_context(self) -> bool:
        return bool(self.presence[-1])


class Reply(models.Model):
    """What a model said in a run, kept so that a resumed run needn't pay for it again."""

    run = models.ForeignKey(RecallRun, models.CASCADE, related_name="replies", db_index=False)
    scenario = models.PositiveIntegerField()
    policy = models.PositiveIntegerField()
    is_summary = models.BooleanField()
    number = models.PositiveIntegerField()  # Which repeat, or which of the trial's summaries.
    text = models.TextField(blank=True)
    outcome = models.CharField(
        max_length=12, blank=True, choices=[(each.value, each.value) for each in Outcome]
    )
    fault = models.TextField(blank=True)
    call = models.ForeignKey(Call, models.SET_NULL, null=True)

    class Meta:
        ordering = ["number"]
        verbose_name_plural = "replies"
        constraints = [
            models.UniqueConstraint(
                "run", "scenario", "policy", "is_summary", "number", name="one_reply_a_request"
            )
        ]

    def __str__(self) -> str:
        return f"Reply {self.pk}"
