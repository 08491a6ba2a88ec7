"""The form that says what a new run is to test."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django import forms
from django.utils.translation import gettext_lazy as _

from ctxdash.dashboard.spending import PaidJobForm
from ctxdash.dashboard.tune.controls import policy_fields
from ctxdash.lib.i18n import gettext_noop
from ctxdash.services.recall import runs
from ctxdash.services.recall.columns import without_cache
from ctxdash.services.recall.scenarios import suite_of
from ctxdash.services.spending import DEFAULT_CAP
from ctxdash.services.tune import sweeps
from ctxdash.services.tune.advice import recommend
from ctxdash.store.models import Project, RecallRun
from ctxdash.trim import STRATEGIES, Policy

_ALWAYS_TICKED = "layered"  # The strategy that keeps most, to set beside the others.


class Offer(NamedTuple):
    """A policy that can be ticked."""

    policy: Policy
    remark: str = ""  # Where it comes from; empty for a strategy's defaults.


class RunForm(PaidJobForm):
    model_fields = ("model", "summary_model")

    scenarios = forms.MultipleChoiceField(error_messages={"required": _("Choose a scenario.")})
    policies = forms.MultipleChoiceField(required=False)
    model = forms.CharField(required=False, max_length=200)
    summary_model = forms.CharField(required=False, max_length=200)
    repeats = forms.IntegerField(min_value=1, max_value=runs.MOST_REPEATS)

    def __init__(
        self, project: Project, brought: Policy | None, data: Any, *, lost_in: str = ""
    ) -> None:
        """Binds the form to `data` or, if that is empty, to its defaults.

        `brought` is the policy that a link names. If it lost the fact of the scenario `lost_in`,
        only those two are ticked.
        """
        self.project = project
        self.suite = suite_of(project)
        names = [scenario.name for scenario in self.suite]
        is_from_a_loss = lost_in in names
        remark = gettext_noop("lost the fact") if is_from_a_loss else gettext_noop("from Tune")
        self.offered = offered_policies(project, brought, remark)
        ticked = [
            key
            for key, offer in self.offered.items()
            if offer.remark or offer.policy.strategy == _ALWAYS_TICKED
        ]
        if is_from_a_loss and brought and brought.spec.trims:
            ticked = [_key(brought)]
        defaults = {
            "scenarios": [lost_in] if is_from_a_loss else names,
            "policies": ticked,
            "repeats": runs.DEFAULT_REPEATS,
            "cap": DEFAULT_CAP,
        }
        super().__init__(data or defaults)
        for name, keys in (("scenarios", names), ("policies", self.offered)):
            self.fields[name].choices = [(key, key) for key in keys]  # type: ignore[attr-defined]

    def planned_run(self, author: str) -> RecallRun:
        """Returns the run that the form describes, not yet saved."""
        given = self.cleaned_data
        active = self.project.active.policy
        scenarios = [scenario for scenario in self.suite if scenario.name in given["scenarios"]]
        policies = [
            replace(self.offered[key].policy, pin_patterns=active.pin_patterns)
            for key in given["policies"]
        ]
        return runs.new_run(
            self.project,
            scenarios,
            policies,
            author=author,
            model=given["model"],
            summary_model=given["summary_model"],
            repeats=given["repeats"],
            cap_usd=given["cap"],
        )


def offered_policies(project: Project, brought: Policy | None, remark: str) -> dict[str, Offer]:
    """Lists the trimming policies to choose from, by the policy as a query string."""
    offered: dict[str, Offer] = {}
    for policy, its_remark in _offers(project, brought, remark):
        if policy.spec.trims:
            offered.setdefault(_key(policy), Offer(without_cache(policy), its_remark))
    return offered


def _key(policy: Policy) -> str:
    return urlencode(policy_fields(without_cache(policy)))


def _offers(project: Project, brought: Policy | None, remark: str) -> Iterator[Offer]:
    yield Offer(project.active.policy, gettext_noop("active"))
    if brought:
        yield Offer(brought, remark)
    sweep = sweeps.last_finished(project, scope="")
    if sweep and sweeps.is_current(sweep):
        yield Offer(recommend(project, sweep.figures()).best.policy, gettext_noop("recommended"))
    for strategy in STRATEGIES:
        yield Offer(Policy(strategy))
