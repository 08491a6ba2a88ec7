"""Serves the Savings page, and the prediction that it loads afterwards."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.filters import read_filters
from ctxdash.dashboard.savings import sentences
from ctxdash.dashboard.savings.table import show_change, table_rows
from ctxdash.formats.trimming import Side
from ctxdash.lib.i18n import _
from ctxdash.services.savings import SavingsSides, measures_of, savings_sides_of
from ctxdash.store.models import Project


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request)
    context: dict[str, Any] = {"project": filters.project, "projects": filters.projects}
    if filters.project is None:
        return render(request, "savings/empty.html", context)
    choices = savings_sides_of(filters.project)
    sides = _chosen(request, choices)
    if sides is None:
        return render(request, "savings/empty.html", context | _shadow_estimate(filters.project))
    comparison = sides.compare()
    context |= {
        "choices": choices,
        "sides": sides,
        "headline": sentences.headline(comparison),
        "side_sizes": sentences.side_sizes(sides, comparison),
        "rows": table_rows(comparison),
        "cost": show_change(comparison.cost_change),
        "input": show_change(comparison.input_change),
        "caveats": list(sentences.caveats(sides, comparison)),
    }
    return render(request, "savings/page.html", context)


@private_page
def prediction(request: HttpRequest) -> HttpResponse:
    """Sets predicted changes beside measured ones. It loads after the page, as it takes a replay."""
    project = read_filters(request).project
    if project is None:
        raise Http404
    sides = _chosen(request, savings_sides_of(project))
    if sides is None:
        raise Http404
    measured = sides.compare()
    rows = []
    if predicted := sides.predict():
        rows = [
            (_("Input tokens"), predicted.input_change, show_change(measured.input_change)),
            (_("The bill"), predicted.cost_change, show_change(measured.cost_change)),
        ]
    return render(request, "savings/prediction.html", {"rows": rows})


def _chosen(request: HttpRequest, choices: list[SavingsSides]) -> SavingsSides | None:
    """Returns the choice that the URL names, or else the newest."""
    for sides in choices:
        if sides.key == request.GET.get("compare"):
            return sides
    return choices[0] if choices else None


def _shadow_estimate(project: Project) -> dict[str, Any]:
    """Sums what the active policy would have cut from the conversations that it only shadowed."""
    shadowed = project.conversations.filter(first_side=Side.SHADOW, series=project.active.version)
    measures = measures_of(shadowed.order_by("-started_at"))
    before = sum(each.tokens_before for each in measures)
    after = sum(each.tokens_after for each in measures)
    return {"shadowed": len(measures), "shadow_change": after / before - 1 if before else 0}
