"""The form that says what a new rehearsal is to try."""

from dataclasses import replace
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from ctxdash.dashboard.recall.forms import offered_policies
from ctxdash.dashboard.spending import PaidJobForm
from ctxdash.lib.i18n import gettext_noop
from ctxdash.services.rehearsal import runs
from ctxdash.services.spending import DEFAULT_CAP
from ctxdash.store.models import Project
from ctxdash.trim import Policy
from ctxdash.trim.policy import LARGEST


class RehearsalForm(PaidJobForm):
    model_fields = ("model", "judge_model")

    policy = forms.ChoiceField(label=_("Policy"))
    model = forms.CharField(label=_("Model"), max_length=200)
    judge_model = forms.CharField(label=_("Judge"), required=False, max_length=200)
    calls = forms.IntegerField(label=_("Calls"), min_value=1, max_value=runs.MOST_CALLS)
    max_answer_tokens = forms.IntegerField(
        label=_("Longest answer, in tokens"), min_value=1, max_value=LARGEST
    )

    def __init__(self, project: Project, brought: Policy | None, data: Any, model: str) -> None:
        """Binds the form to `data` or, if that is empty, to `brought`, `model` and the defaults."""
        self.project = project
        self.offered = offered_policies(project, brought, gettext_noop("from Tune"))
        cuts = str(replace(brought, cache="off")) if brought else ""
        chosen = [key for key, offer in self.offered.items() if str(offer.policy) == cuts]
        defaults = {
            "policy": [*chosen, *self.offered][0],
            "model": model,
            "calls": runs.DEFAULT_CALLS,
            "max_answer_tokens": runs.DEFAULT_ANSWER_TOKENS,
            "cap": DEFAULT_CAP,
        }
        super().__init__(data or defaults)
        self.fields["policy"].choices = [(key, key) for key in self.offered]  # type: ignore[attr-defined]

    def planned(self, author: str) -> runs.PlannedRehearsal:
        """Draws the sample that the form describes. Raises NothingToRehearse."""
        given = self.cleaned_data
        patterns = self.project.active.policy.pin_patterns
        return runs.plan_rehearsal(
            self.project,
            replace(self.offered[given["policy"]].policy, pin_patterns=patterns),
            given["calls"],
            author=author,
            model=given["model"],
            judge_model=given["judge_model"],
            max_answer_tokens=given["max_answer_tokens"],
            cap_usd=given["cap"],
        )
