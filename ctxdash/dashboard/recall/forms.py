"""What a new run is to test."""

import hashlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django import forms
from django.utils.translation import gettext_lazy as _

from ctxdash.dashboard.tune.controls import policy_fields, read_policy
from ctxdash.lib.i18n import gettext_noop
from ctxdash.services.recall import runs
from ctxdash.services.recall.scenarios import suite_of
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Project, RecallRun, Sweep
from ctxdash.trim import STRATEGIES, Policy
from ctxdash.tune.recommendation import Recommendation


def cap_field() -> forms.DecimalField:
    return forms.DecimalField(
        label=_("Spending cap, $"),
        min_value=0,
        max_digits=12,
        decimal_places=6,
        initial=runs.DEFAULT_CAP,
    )


class RunForm(forms.Form):
    scenarios = forms.MultipleChoiceField(error_messages={"required": _("Choose a scenario.")})
    policies = forms.MultipleChoiceField(required=False)
    model = forms.CharField(required=False, max_length=200)
    summary_model = forms.CharField(required=False, max_length=200)
    repeats = forms.IntegerField(min_value=1, max_value=runs.MOST_REPEATS)
    cap = cap_field()

    def __init__(self, project: Project, in_hand: Policy | None, data: Any) -> None:
        """With no `data`, it is bound to its defaults."""
        self.project, self.suite = project, suite_of(project)
        self.offered: dict[str, tuple[Policy, str]] = {}
        for policy, remark in _policies_on_offer(project, in_hand):
            if policy.spec.trims:
                self.offered.setdefault(urlencode(policy_fields(policy)), (policy, remark))
        names = [scenario.name for scenario in self.suite]
        defaults = {
            "scenarios": names,
            "policies": [
                key for key, (_, remark) in self.offered.items() if remark or "layered" in key
            ],
            "repeats": runs.DEFAULT_REPEATS,
            "cap": runs.DEFAULT_CAP,
        }
        super().__init__(data or defaults)
        for name, keys in (("scenarios", names), ("policies", self.offered)):
            self.fields[name].choices = [(key, key) for key in keys]  # type: ignore[attr-defined]

    def clean(self) -> None:
        for name in ("model", "summary_model"):
            try:
                if model := self.cleaned_data.get(name):
                    Upstreams(self.project).endpoint(model)
            except NoUpstream as error:
                self.add_error(name, str(error))

    @property
    def signature(self) -> str:
        """Of all that the estimate depends on, so that a run starts only as it was estimated."""
        priced = {name: value for name, value in self.cleaned_data.items() if name != "cap"}
        return hashlib.blake2b(repr(priced).encode(), digest_size=8).hexdigest()

    def run(self, author: str) -> RecallRun:
        given, active = self.cleaned_data, self.project.active.policy
        scenarios = [scenario for scenario in self.suite if scenario.name in given["scenarios"]]
        policies = [
            read_policy(dict(parse_qsl(key)), active) or active for key in given["policies"]
        ]
        fields = {name: given[name] for name in ("model", "summary_model", "repeats")}
        return runs.new_run(
            self.project, scenarios, policies, author=author, cap_usd=given["cap"], **fields
        )


def _policies_on_offer(project: Project, in_hand: Policy | None) -> Iterator[tuple[Policy, str]]:
    yield project.active.policy, gettext_noop("active")
    if in_hand:
        yield in_hand, gettext_noop("from Tune")
    if sweep := project.sweeps.filter(scope="", state=Sweep.State.DONE).first():
        tuning = Recommendation(sweep.figures())
        yield tuning.best.policy, gettext_noop("recommended")
    yield from ((Policy(strategy), "") for strategy in STRATEGIES)
