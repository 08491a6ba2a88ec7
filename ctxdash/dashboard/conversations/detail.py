"""A conversation's page: how did this conversation grow, and what would the policy do about it?"""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from ctxdash.dashboard.access import is_fragment, private_page
from ctxdash.dashboard.conversations import curves
from ctxdash.dashboard.conversations.inspector import inspect_call
from ctxdash.dashboard.conversations.misses import miss_series, summarise_misses
from ctxdash.dashboard.conversations.subagents import family_context
from ctxdash.dashboard.tune.controls import policy_fields, tried_policy
from ctxdash.findings.tool_results import fullest_tools
from ctxdash.replay import ReplayedCall, Report
from ctxdash.replay.caching.misses import Miss, cache_misses
from ctxdash.services.costs.conversation_totals import main_line
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.ingest.lines_and_pieces import fill_in_from_text
from ctxdash.services.replay.loading import ConversationLoader, billed_calls
from ctxdash.store.models import Call, Conversation, Message, SummaryJob
from ctxdash.store.models.calls import unlogged_prompt_tokens
from ctxdash.store.sums import Sums

_FAILURES_LISTED = 10
_SUMMARIES_LISTED = 30


@private_page
def page(request: HttpRequest, pk: int) -> HttpResponse:
    conversation = get_object_or_404(Conversation.objects.select_related("project__active"), pk=pk)
    active = conversation.project.active
    fill_in_from_text([conversation.pk])
    calls = list(billed_calls(conversation))
    tried = tried_policy(request.GET, active.policy)
    policy = tried or active.policy
    loader = ConversationLoader(
        with_text=policy.spec.needs_text, summary_model=conversation.project.summary_model
    )
    prepared = loader.load_with_calls(conversation, calls)
    report = Report(policy, loader.summary_model)
    results = report.add(prepared)
    tried_query = urlencode(policy_fields(tried)) if tried else ""
    context: dict[str, Any] = {
        "conversation": conversation,
        "project": conversation.project,
        "tried": tried_query,
        "call_query": f"?{tried_query}&" if tried else "?",
    }
    book = PriceBook()
    misses: Sequence[Miss] = []
    if calls:
        number = _call_number(request, len(calls))
        misses = cache_misses(prepared)
        miss = next((each for each in misses if each.call.number == number), None)
        context["inspected"] = inspect_call(
            conversation, calls, prepared, results[number - 1], miss, book
        )
        if is_fragment(request):
            return render(request, "conversations/inspector.html", context)
        context["report"] = report
        context["fullest_tools"] = fullest_tools([prepared])
        context |= _growth_context(calls, results, misses, book)
    every_call = list(conversation.calls.defer("raw_usage", "tags", "ranges"))
    totals = Sums.total(map(Sums.of, every_call))
    context |= {
        "active": active,
        "summaries": conversation.summaries.all()[:_SUMMARIES_LISTED],
        "summary_job": SummaryJob.objects.filter(conversation=conversation).first(),
        "summary_calls": conversation.calls.filter(purpose=Call.Purpose.SUMMARY).aggregate(
            count=Count("id"), cost=Sum("cost_usd")
        ),
        "auxiliary": Sums.total(
            Sums.of(call) for call in every_call if call.purpose == Call.Purpose.AUXILIARY
        ),
        "is_held_upstream": any(call.has_held_history for call in calls),
        "totals": totals,
        "misses": summarise_misses(misses, totals.spend),
        **family_context(conversation),
        "failures": conversation.calls.exclude(status="ok")[:_FAILURES_LISTED],
    }
    return render(request, "conversations/detail.html", context)


def _growth_context(
    calls: Sequence[Call], results: Sequence[ReplayedCall], misses: Sequence[Miss], book: PriceBook
) -> dict[str, Any]:
    """Returns the figures and chart data that show how the prompt grew."""
    main_calls = main_line(calls) or calls
    last = main_calls[-1]
    limit = book.input_limit(last.model, last.provider)
    return {
        "first": main_calls[0],
        "last": last,
        "unlogged_tokens": unlogged_prompt_tokens(calls),
        "headroom": curves.headroom(main_calls, limit),
        "chart": curves.chart_data(calls, results, limit) | {"misses": miss_series(misses)},
    }


@private_page
def message_text(request: HttpRequest, pk: int) -> HttpResponse:
    message = get_object_or_404(Message, pk=pk)
    return render(request, "conversations/text.html", {"message": message})


def _call_number(request: HttpRequest, last: int) -> int:
    """Reads which call to inspect, from 1. It is the last, unless the URL names another."""
    asked = request.GET.get("call", "")
    if not asked.isdecimal() or len(asked) >= 10:
        return last
    return min(max(int(asked), 1), last)
