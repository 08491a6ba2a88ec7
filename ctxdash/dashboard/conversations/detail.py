"""How did this conversation grow, and what would the policy do about it?"""

from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from ctxdash.dashboard.access import is_fragment, private_page
from ctxdash.dashboard.conversations import curves
from ctxdash.dashboard.conversations.inspector import inspect_call
from ctxdash.dashboard.tune.controls import policy_fields, tried_policy
from ctxdash.replay import Report
from ctxdash.services.costs.conversation_totals import known_sum, main_line
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.replay.loading import ConversationLoader, billed_calls
from ctxdash.store.models import Call, Conversation, Message, SummaryJob
from ctxdash.store.sums import Sums

_FAILURES_LISTED, _SUMMARIES_LISTED = 10, 30


@private_page
def page(request: HttpRequest, pk: int) -> HttpResponse:
    conversation = get_object_or_404(Conversation.objects.select_related("project__active"), pk=pk)
    active = conversation.project.active
    calls = list(billed_calls(conversation))
    tried = tried_policy(request.GET, active.policy)
    policy = tried or active.policy
    loader = ConversationLoader(with_text=policy.spec.needs_text)
    prepared, report = (
        loader.load_with_calls(conversation, calls),
        Report(policy, loader.summary_model),
    )
    results = report.add(prepared)
    context: dict[str, Any] = {
        "conversation": conversation,
        "project": conversation.project,
        "tried": urlencode(policy_fields(tried)) if tried else "",
    }
    book = PriceBook()
    if calls:
        number = _call_number(request, len(calls))
        context["inspected"] = inspect_call(
            conversation, calls, prepared, results[number - 1], book
        )
        if is_fragment(request):
            return render(request, "conversation/inspector.html", context)
        line, misses = main_line(calls) or calls, curves.cache_misses(calls)
        limit = book.input_limit(line[-1].model, line[-1].provider)
        context |= {
            "first": line[0],
            "last": line[-1],
            "misses": misses,
            "misses_cost": known_sum(calls[at].cost_usd for at in misses),
            "headroom": curves.headroom(line, limit),
            "chart": curves.chart_data(calls, results, limit),
            "report": report,
        }
    context |= {
        "active": active,
        "summaries": conversation.summaries.all()[:_SUMMARIES_LISTED],
        "summary_job": SummaryJob.objects.filter(conversation=conversation).first(),
        "summary_calls": conversation.calls.filter(purpose=Call.Purpose.SUMMARY).aggregate(
            count=Count("id"), cost=Sum("cost_usd")
        ),
        "totals": Sums.total(map(Sums.of, conversation.calls.defer("raw_usage", "tags", "ranges"))),
        "failures": conversation.calls.exclude(status="ok")[:_FAILURES_LISTED],
    }
    return render(request, "conversation/page.html", context)


@private_page
def message_text(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "conversation/text.html", {"message": get_object_or_404(Message, pk=pk)})


def _call_number(request: HttpRequest, last: int) -> int:
    asked = request.GET.get("call", "")
    return min(max(int(asked), 1), last) if asked.isdecimal() and len(asked) < 10 else last
