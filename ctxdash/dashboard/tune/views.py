"""The Tune page's views: the page, its fragments, and what its buttons do."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRefresh

from ctxdash.dashboard.access import action, private_page
from ctxdash.dashboard.filters import Filters, read_filters
from ctxdash.dashboard.tune import controls, sweep_view
from ctxdash.dashboard.tune.activation import warnings_for
from ctxdash.dashboard.tune.trial import try_policy
from ctxdash.lib.i18n import _, gettext_noop
from ctxdash.services import jobs, policies
from ctxdash.services.recall.checks import compare_with_active
from ctxdash.services.tune import sweeps
from ctxdash.store.models import ProjectPolicy, Sweep
from ctxdash.tasks import send
from ctxdash.trim import STRATEGIES, Policy, PolicyError
from ctxdash.tune.candidates import GRID_STRATEGIES
from ctxdash.tune.recommendation import Recommendation


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request, default_period="all")
    context: dict[str, Any] = {"filters": filters, "project": filters.project}
    if filters.project is None or not (selection := filters.selection).calls.exists():
        return render(request, "tune/page.html", context | {"has_calls": filters.has_calls})
    active = filters.project.active.policy
    floor = controls.read_floor(request.GET)
    query = f"{filters.query}&min_recall={floor:g}"
    context |= {
        "query": query,
        "floor": floor,
        "floors": sorted({floor, *controls.FLOORS}, reverse=True),
    }
    wants_trial = request.headers.get("HX-Target") == "trial"
    if not wants_trial:
        context |= _sweep_context(filters, floor, query)
    try:
        policy = controls.read_policy(request.GET, active) or context.get("best") or active
    except PolicyError as error:
        policy = active
        context["policy_error"] = str(error)
    if wants_trial and "policy_error" not in context:  # After the page: loading takes seconds.
        context["trial"] = try_policy(selection, policy)
    context |= {
        "policy": policy,
        "policy_fields": controls.policy_fields(policy),
        "is_live": _is_live(policy, filters.project.active),
        "strategies": STRATEGIES,
        "controls": list(controls.controls(policy)),
    }
    return render(request, "tune/trial.html" if wants_trial else "tune/page.html", context)


def _is_live(policy: Policy, active: ProjectPolicy) -> bool:
    return str(policy) == str(active.policy) and active.rollout_pct == 100


def _scope(filters: Filters) -> str:
    """Writes the filters by which a sweep is found again; empty for all of a project's traffic."""
    chosen = [pair for pair in parse_qsl(filters.query) if pair[0] != "project"]
    return urlencode([pair for pair in chosen if pair != ("period", "all")])


def _sweep_context(filters: Filters, floor: float, query: str) -> dict[str, Any]:
    found = Sweep.objects.filter(project=filters.project, scope=_scope(filters))
    latest = found.first()
    done = found.filter(state=Sweep.State.DONE).first()
    context = _progress(latest) if latest else {}
    if done is None:
        return context
    recommendation = Recommendation(done.figures(), floor)
    active = done.project.active
    best = recommendation.best.policy
    return context | {
        "done": done,
        "recommendation": recommendation,
        "best": best if recommendation.is_priced else None,
        "best_fields": controls.policy_fields(best),
        "best_is_live": _is_live(best, active),
        "newer_calls": max(0, filters.selection.sums.calls - done.call_count),
        "scatter": sweep_view.scatter(recommendation, active.policy, query),
        "heat_maps": [
            sweep_view.heat_map(recommendation, name, active.policy, query)
            for name in reversed(GRID_STRATEGIES)
        ],
    }


def _progress(sweep: Sweep) -> dict[str, Any]:
    return {
        "sweep": sweep,
        "is_running": sweep.is_unfinished,
        "points_done": sweep.points.count(),
        "has_no_worker": jobs.has_no_worker(sweep),
    }


@private_page
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    context = _progress(get_object_or_404(Sweep, pk=pk))
    if not context["is_running"]:
        return HttpResponseClientRefresh()
    return render(request, "tune/progress.html", context)


@private_page
def suite(request: HttpRequest) -> HttpResponse:
    project = read_filters(request).selection.project
    policy = controls.tried_policy(request.GET, project.active.policy) or project.active.policy
    context = {
        "suite": compare_with_active(project, policy),
        "is_budget": policy.spec.needs_input_limit,
    }
    return render(request, "tune/suite.html", context)


def _action(change: Callable[..., HttpResponse | None]) -> Callable[..., HttpResponse]:
    """Makes a view of a change that needs the right to edit policies, and leads back to Tune."""

    @action("store.change_projectpolicy")
    @wraps(change)
    def view(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        filters = read_filters(request, default_period="all")
        if filters.problems:  # Or else it would act on other traffic than was meant.
            raise Http404
        back = f"{reverse('tune')}?{request.GET.urlencode()}"
        return change(request, filters, **kwargs) or redirect(back)

    return view


@_action
def start(request: HttpRequest, filters: Filters) -> None:
    send(sweeps.start_sweep(filters.selection, _scope(filters)))


@_action
def cancel(request: HttpRequest, filters: Filters, pk: int) -> None:
    jobs.cancel(Sweep, pk)


@_action
def activate(request: HttpRequest, filters: Filters) -> HttpResponse | None:
    project = filters.selection.project
    try:
        policy = controls.read_policy(request.POST, project.active.policy)
    except PolicyError as error:
        messages.error(request, str(error))
        return None
    if policy is None:
        return None
    warnings = warnings_for(project, policy, is_filtered=bool(_scope(filters)))
    if "anyway" not in request.POST and (found := list(warnings)):
        context = {"project": project, "policy": policy, "fields": controls.policy_fields(policy)}
        return render(request, "tune/confirm.html", context | {"warnings": found})
    active = policies.activate(
        project, policy, 100, request.user.get_username(), gettext_noop("From Tune")
    )
    messages.success(
        request,
        _("{0} is now active for all traffic, as version {1}.", policy.brief, active.version),
    )
    return None
