"""The project, period and model that a page's URL asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest
from django.utils import timezone

from ctxdash.dashboard import periods
from ctxdash.dashboard.periods import Period
from ctxdash.services.traffic import Selection
from ctxdash.store.models import PRODUCTION, Call, Project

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

    period_choices = periods.CHOICES

    @property
    def calls(self) -> QuerySet[Call]:
        """At any time, since a page also looks outside its period."""
        calls = Call.objects.filter(PRODUCTION, project=self.project)
        return (calls.filter(model=self.model) if self.model else calls).order_by()

    def calls_between(self, bounds: tuple[datetime, datetime]) -> QuerySet[Call]:
        return self.calls.filter(timestamp__gte=bounds[0], timestamp__lt=bounds[1])

    @property
    def selection(self) -> Selection:
        if self.project is None:
            raise Http404
        return Selection(
            self.project, self.model, *(() if self.period.key == "all" else self.period.bounds)
        )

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
    newest_call = (
        Call.objects.filter(PRODUCTION, project=OuterRef("pk"))
        .order_by("-timestamp")
        .values("timestamp")
    )
    projects = list(Project.objects.annotate(last_call_at=Subquery(newest_call[:1])))
    project = next((p for p in projects if p.name == asked.get("project")), None)
    if asked.get("project") and project is None:
        problems.append(f"There is no project named “{asked['project']}”.")
    project = project or max(projects, key=_interest, default=None)
    calls = Call.objects.filter(PRODUCTION, project=project)
    models = list(
        calls.exclude(model="").order_by("model").values_list("model", flat=True).distinct()
    )
    if (model := asked.get("model", "")) and model not in models:
        problems.append(f"This project has no calls to “{model}”, so all models are shown.")
        model = ""
    key = asked.get("period") or ("custom" if asked.get("since") or asked.get("until") else "")
    period = _period(key or default_period, asked, calls.filter(model=model) if model else calls)
    return Filters(
        projects, project, period, bool(key), models, model, asked.get("q", ""), problems
    )


def _interest(project: Any) -> tuple[bool, bool, datetime]:
    """Real traffic comes before the demo's, and the demo's before none."""
    return (
        bool(project.last_call_at),
        not project.synthetic,
        project.last_call_at or project.created_at,
    )


def _period(key: str, asked: dict[str, Any], calls: QuerySet[Call]) -> Period:
    if key in periods.PRESETS:
        return Period.preset(key)
    times = calls.values_list("timestamp", flat=True)
    first, last = (timezone.localdate(moment) for moment in (times.first(), times.last()))
    if key == "all":
        return Period(key, first, last)
    if key == "custom":
        return Period(key, *sorted((asked.get("since") or first, asked.get("until") or last)))
    return _period_with_data(calls, last)


def _period_with_data(calls: QuerySet[Call], last: date) -> Period:
    recent = Period.preset("30d")
    if not calls.exists() or calls.filter(timestamp__range=recent.bounds).exists():
        return recent
    start, _ = Period("custom", last - timedelta(days=recent.days - 1), last).bounds
    first = calls.filter(timestamp__gte=start).values_list("timestamp", flat=True).first()
    return Period("custom", timezone.localdate(first), last)


def named_project(request: HttpRequest) -> Project:
    """For a change, which must never fall on another project than was meant."""
    project = read_filters(request).project
    if project is None or request.GET.get("project", project.name) != project.name:
        raise Http404
    return project
