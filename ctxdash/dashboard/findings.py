"""The Findings page: what wastes most money, and what can be done about it?"""

from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.filters import read_filters
from ctxdash.dashboard.tune.controls import policy_fields
from ctxdash.findings import Finding
from ctxdash.services.findings import MonthlyFindings, findings_of

_CONVERSATIONS_NAMED = 5
_ON_THE_OVERVIEW = 3


@dataclass
class FindingRow:
    finding: Finding
    worth: Decimal | None
    share: float  # Of the bill, or of the input tokens where it has no price.
    conversations: list[tuple[int, str]]  # The keys and names of those that it concerns most.
    more_conversations: int
    policy_query: str  # Opens its policy on the Tune page.


@private_page
def page(request: HttpRequest) -> HttpResponse:
    """Shows the page's frame. The findings load after it, as they take a replay."""
    filters = read_filters(request)
    context = {"filters": filters, "project": filters.project, "has_calls": filters.has_calls}
    return render(request, "findings/page.html", context)


@private_page
def found(request: HttpRequest) -> HttpResponse:
    """Lists the findings: all of them, or with `top` the first few, for the Overview."""
    filters = read_filters(request)
    monthly = findings_of(filters.selection)
    rows = [_row(finding, monthly) for finding in monthly.findings]
    context = {"filters": filters, "traffic": monthly.traffic, "days": monthly.days}
    if "top" in request.GET:
        return render(request, "findings/top.html", context | {"rows": rows[:_ON_THE_OVERVIEW]})
    return render(request, "findings/list.html", context | {"rows": rows})


def _row(finding: Finding, monthly: MonthlyFindings) -> FindingRow:
    if finding.dollars:
        share = finding.dollars / monthly.traffic.bill
    else:
        share = finding.tokens / (monthly.traffic.tokens or 1)
    named = finding.by_conversation.most_common(_CONVERSATIONS_NAMED)
    return FindingRow(
        finding=finding,
        worth=monthly.worth(finding),
        share=share,
        conversations=[conversation for conversation, _tokens in named],
        more_conversations=len(finding.by_conversation) - len(named),
        policy_query=urlencode(policy_fields(finding.policy)) if finding.policy else "",
    )
