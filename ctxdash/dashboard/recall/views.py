"""A run's results, and one cell of them."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django_htmx.http import HttpResponseClientRefresh

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.filters import read_filters
from ctxdash.prompts.messages import read_messages
from ctxdash.recall.matching import holds, plain
from ctxdash.services import jobs
from ctxdash.services.recall.results import Column, Results
from ctxdash.services.recall.runs import steps_of
from ctxdash.services.recall.spending import spent_on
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
    changes = [cell.change for cell in results.cells.values() if cell.earlier]
    context = {
        "project": run.project,
        "projects": read_filters(request).projects,
        "results": results,
        "subject": _subject(results),
        "runs": listed,
        "others": others,
        "against": against,
        "changes": {
            "compared": len(changes),
            "worse": changes.count(-1),
            "better": changes.count(1),
        },
        "distances": [_distances(column) for column in results.columns],
    }
    return render(request, "recall/run.html", context | _progress(run))


def _compared_run(
    request: HttpRequest, run: RecallRun, others: list[RecallRun]
) -> RecallRun | None:
    if "against" in request.GET:
        return next((each for each in others if str(each.pk) == request.GET["against"]), None)
    return next((each for each in others if each.pk < run.pk), None)


def _subject(results: Results) -> Column:
    """The policy that the headline speaks of: the one that keeps most, in the fewest tokens."""
    return min(
        [column for column in results.columns[1:] if column.token_share < 1]
        or results.columns[-1:],
        key=lambda c: (-c.in_context.passed, -(c.answered.share or 0), c.token_share),
    )


def _distances(column: Column) -> dict[str, Any]:
    return {
        "name": column.policy.brief,
        "strategy": column.policy.strategy,
        "in_context": [
            [turn, *rate] for turn, rate in enumerate(column.in_context_by_distance(), 1)
        ],
        "answered": [
            [turn, *rate] for turn, rate in column.answered_by_distance(_TURNS_A_GROUP).items()
        ],
    }


def _progress(run: RecallRun) -> dict[str, Any]:
    done, steps = steps_of(run)
    return {
        "run": run,
        "done": done,
        "steps": steps,
        "spent": spent_on(run),
        "has_no_worker": jobs.has_no_worker(run),
    }


@private_page
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(RecallRun, pk=pk)
    if not run.is_unfinished:
        return HttpResponseClientRefresh()
    return render(request, "recall/progress.html", _progress(run))


@private_page
def cell_page(request: HttpRequest, pk: int, scenario: int, policy: int) -> HttpResponse:
    run = get_object_or_404(RecallRun, pk=pk)
    results = Results(run)
    if (cell := results.cells.get((scenario, policy))) is None:
        raise Http404
    needed = [value for spellings in cell.scenario.needed for value in spellings]
    prompt = [
        (message, any(holds(plain(message.text), value) for value in needed))
        for message in read_messages(cell.trial.prompt)
    ]
    context = {"project": run.project, "run": run, "cell": cell, "prompt": prompt}
    return render(request, "recall/cell.html", context | {"siblings": results.rows[scenario][1]})
