"""Which leaks cost most, and what can be done about each?"""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.filters import read_filters
from ctxdash.dashboard.tune.controls import policy_fields
from ctxdash.services.findings import leaks_of

_CONVERSATIONS_NAMED, _ON_THE_OVERVIEW = 5, 3


@private_page
def page(request: HttpRequest) -> HttpResponse:
    """The findings load after the page, as they take a replay."""
    filters = read_filters(request)
    context = {"filters": filters, "project": filters.project, "has_calls": filters.has_calls}
    return render(request, "findings/page.html", context)


@private_page
def found(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request)
    leaks = leaks_of(filters.selection)
    rows = [
        {
            "finding": finding,
            "worth": leaks.worth(finding),
            "share": finding.dollars / leaks.sample.bill
            if finding.dollars
            else finding.tokens / (leaks.sample.tokens or 1),
            "conversations": [
                each for each, _ in finding.by_conversation.most_common(_CONVERSATIONS_NAMED)
            ],
            "more": max(0, len(finding.by_conversation) - _CONVERSATIONS_NAMED),
            "policy": urlencode(policy_fields(finding.policy)) if finding.policy else "",
        }
        for finding in leaks.findings
    ]
    context = {"filters": filters, "leaks": leaks, "rows": rows}
    if "top" in request.GET:
        return render(request, "findings/top.html", context | {"rows": rows[:_ON_THE_OVERVIEW]})
    return render(request, "findings/list.html", context)
