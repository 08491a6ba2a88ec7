"""The project, period and model that a page's URL asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import OuterRef, Subquery
from django.http import Http404, HttpRequest
from django.utils import timezone

from ctxdash.dashboard import periods
from ctxdash.dashboard.periods import Period
from ctxdash.lib.i18n import _
from ctxdash.store.models import Project, Rollup
from ctxdash.store.models.rollups import DAY, QUARTER
from ctxdash.store.selection import Selection

_PLAUSIBLE_DATES = [MinValueValidator(date(1999, 1, 1)), MaxValueValidator(date(2101, 1, 1))]


class _Query(forms.Form):
    project = forms.CharField(required=False)
    period = forms.ChoiceField(choices=periods.CHOICES, required=False)
    since = forms.DateField(required=False, validators=_PLAUSIBLE_DATES)
    until = forms.DateField(required=False, validators=_PLAUSIBLE_DATES)
    model = forms.CharField(required=False)
    q = forms.CharField(required=False, max_length=500)


@dataclass
class Filters:
    projects: Sequence[Project]
    project: Project | None
    period: Period
    period_is_chosen: bool
    models: list[str]
    model: str
    search: str
    problems: list[str]
    has_calls: bool  # At any time.

    period_choices = periods.CHOICES

    @cached_property
    def selection(self) -> Selection:
        if self.project is None:
            raise Http404
        bounds = (None, None) if self.period.key == "all" else self.period.bounds
        return Selection(self.project, self.model, *bounds)

    @cached_property
    def spending(self) -> Selection:
        """With the summary calls, which are part of the bill."""
        return replace(self.selection, with_summaries=True)

    @property
    def query(self) -> str:
        """Carries the filters to another page."""
        values: dict[str, Any] = {"project": self.project.name} if self.project else {}
        if self.period_is_chosen:
            values["period"] = self.period.key
            if self.period.key == "custom":
                values |= {"since": self.period.first_day, "until": self.period.last_day}
        return urlencode(values | ({"model": self.model} if self.model else {}))


def read_filters(request: HttpRequest, default_period: str = "") -> Filters:
    form = _Query(request.GET)
    problems = [f"{name}: {errors[0]}" for name, errors in form.errors.items()]
    asked = form.cleaned_data
    quarters = Rollup.objects.filter(project=OuterRef("pk"), quarters=QUARTER).order_by("-slot")
    projects = list(Project.objects.annotate(last_slot=Subquery(quarters.values("slot")[:1])))
    project = next((p for p in projects if p.name == asked.get("project")), None)
    if asked.get("project") and project is None:
        problems.append(_("There is no project named “{0}”.", asked["project"]))
    project = project or max(projects, key=_interest, default=None)
    days = Rollup.objects.filter(project=project, quarters=DAY).exclude(model="")
    models = list(days.order_by("model").values_list("model", flat=True).distinct())
    if (model := asked.get("model", "")) and model not in models:
        problems.append(_("This project has no calls to “{0}”, so all models are shown.", model))
        model = ""
    key = asked.get("period") or ("custom" if asked.get("since") or asked.get("until") else "")
    traffic = Selection(project or Project(pk=0), model, with_summaries=True)
    extent = traffic.extent()
    period = _period(key or default_period, asked, traffic, extent)
    search = asked.get("q", "")
    return Filters(
        projects, project, period, bool(key), models, model, search, problems, bool(extent)
    )


def _interest(project: Any) -> tuple[bool, bool, int, int]:
    """Real traffic comes before the demo's, and the demo's before none."""
    return bool(project.last_slot), not project.synthetic, project.last_slot or 0, project.pk


def _period(
    key: str, asked: dict[str, Any], traffic: Selection, extent: tuple[datetime, datetime] | None
) -> Period:
    if key in periods.PRESETS:
        return Period.preset(key)
    first, last = map(timezone.localdate, extent or (None, None))
    if key == "all":
        return Period(key, first, last)
    if key == "custom":
        return Period(key, *sorted((asked.get("since") or first, asked.get("until") or last)))
    recent = Period.preset("30d")
    if not extent or recent.first_day <= last <= recent.last_day or _within(traffic, recent):
        return recent
    latest = _within(traffic, Period("custom", last - timedelta(days=recent.days - 1), last))
    return Period("custom", timezone.localdate((latest or extent)[0]), last)


def _within(traffic: Selection, period: Period) -> tuple[datetime, datetime] | None:
    return replace(traffic, since=period.bounds[0], until=period.bounds[1]).extent()


def named_project(request: HttpRequest) -> Project:
    """For a change, which must never fall on another project than was meant."""
    project = read_filters(request).project
    if project is None or request.GET.get("project", project.name) != project.name:
        raise Http404
    return project
