"""Serves a run's results, and one cell of them."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django_htmx.http import HttpResponseClientRefresh

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.filters import read_filters
from ctxdash.lib.i18n import ngettext
from ctxdash.prompts.messages import read_messages
from ctxdash.recall.matching import holds, plain
from ctxdash.services import jobs
from ctxdash.services.recall.results import Cell, Column, Results
from ctxdash.services.recall.runs import progress_of
from ctxdash.services.spending import spent_on
from ctxdash.store.models import RecallRun

_RUNS_LISTED = 30
_TURNS_A_GROUP = 10


@private_page
def latest(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request)
    if run := RecallRun.objects.filter(project=filters.project).first():
        return _run_page(request, run)
    return render(request, "recall/empty.html", {"project": filters.project, "filters": filters})


@private_page
def run_page(request: HttpRequest, pk: int) -> HttpResponse:
    return _run_page(request, get_object_or_404(RecallRun, pk=pk))


def _run_page(request: HttpRequest, run: RecallRun) -> HttpResponse:
    results = Results(run)
    listed = list(run.project.recall_runs.defer("scenario_definitions")[:_RUNS_LISTED])
    others = [each for each in listed if each != run and each.state == RecallRun.State.DONE]
    if against := _compared_run(request, run, others):
        results.compare_with(Results(against))
    context = {
        "project": run.project,
        "projects": read_filters(request).projects,
        "results": results,
        "subject": _headline_column(results),
        "runs": listed,
        "others": others,
        "against": against,
        "changes": _counted_changes(results),
        "distances": [_distance_chart(column) for column in results.columns],
    }
    return render(request, "recall/run.html", context | _progress_context(run))


def _compared_run(
    request: HttpRequest, run: RecallRun, others: list[RecallRun]
) -> RecallRun | None:
    """Returns the run that the URL names or, if it says nothing, the one before."""
    if "against" in request.GET:
        return next((each for each in others if str(each.pk) == request.GET["against"]), None)
    return next((each for each in others if each.pk < run.pk), None)


def _counted_changes(results: Results) -> dict[str, str] | None:
    """Counts, in words, what changed since the compared run. None if they share no cell."""
    changes = [cell.change for cell in results.cells.values() if cell.earlier]
    if not changes:
        return None
    return {
        "cells": ngettext("{0} cell", "{0} cells", len(changes)),
        "worse": ngettext("{0} regression", "{0} regressions", changes.count(-1)),
        "better": ngettext("{0} gain", "{0} gains", changes.count(1)),
    }


def _headline_column(results: Results) -> Column:
    """Picks the policy for the headline: the one that keeps most, in the fewest tokens."""
    trimming = [column for column in results.columns[1:] if column.token_share < 1]
    if not trimming:
        return results.columns[-1]
    return max(
        trimming,
        key=lambda each: (each.in_context.passed, each.answered.share or 0, -each.token_share),
    )


def _distance_chart(column: Column) -> dict[str, Any]:
    """Returns a policy's points on both charts, each as [turns, passed, of]."""
    in_context = enumerate(column.in_context_by_distance(), 1)
    answered = column.answered_by_distance(_TURNS_A_GROUP).items()
    return {
        "name": column.policy.brief,
        "strategy": column.policy.strategy,
        "in_context": [[turns, rate.passed, rate.of] for turns, rate in in_context],
        "answered": [[turns, rate.passed, rate.of] for turns, rate in answered],
    }


def _progress_context(run: RecallRun) -> dict[str, Any]:
    return {
        "run": run,
        "progress": progress_of(run),
        "spent": spent_on(run),
        "has_no_worker": jobs.has_no_worker(run),
    }


@private_page
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(RecallRun, pk=pk)
    if not run.is_unfinished:
        return HttpResponseClientRefresh()
    return render(request, "recall/progress.html", _progress_context(run))


@private_page
def cell_page(request: HttpRequest, pk: int, scenario: int, policy: int) -> HttpResponse:
    run = get_object_or_404(RecallRun, pk=pk)
    results = Results(run)
    if (cell := results.cells.get((scenario, policy))) is None:
        raise Http404
    messages = read_messages(cell.trial.prompt)
    context = {
        "project": run.project,
        "run": run,
        "cell": cell,
        "scenario": cell.scenario,
        "trial": cell.trial,
        "prompt": [(message, _holds_fact(message.text, cell)) for message in messages],
        "siblings": results.rows[scenario].cells,
    }
    return render(request, "recall/cell.html", context)


def _holds_fact(text: str, cell: Cell) -> bool:
    said = plain(text)
    return any(holds(said, value) for spellings in cell.scenario.needed for value in spellings)
