"""A call's cost, and the part of it that paid for resent history."""

from collections.abc import Iterable
from decimal import Decimal

from django.db import transaction

from ctxdash.formats.provider_usage import billed_apart
from ctxdash.prompts.breakdown import Breakdown, scale_of_trimmed, scale_to_bill
from ctxdash.providers.pricing import Tariff
from ctxdash.services.costs.conversation_totals import refresh_totals
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.projects import locked
from ctxdash.store import bulk, rollups
from ctxdash.store.models import Call, Conversation, Project
from ctxdash.store.models.calls import full_input
from ctxdash.store.prefetch import Prefetched
from ctxdash.store.sums import PLACES

_COSTED_FIELDS = [
    "scale",
    "resent_tokens",
    "cost_usd",
    "cost_source",
    "resent_cost_usd",
    "full_price",
]


def cost_new_calls(stored: Prefetched, calls: list[Call], book: PriceBook) -> None:
    """Fills in the costs of calls that are about to be saved."""
    stored_first = stored.first_measured
    first = _first_measured([stored_first, *calls] if stored_first else calls)
    for call in calls:
        _cost(call, first, book)
    if stored_first and first is not stored_first:  # They arrived out of order.
        _cost_again(list(stored.conversation.calls.all()), first, book)


def reprice(names: set[str]) -> int:
    """Prices again the calls of every model that goes by one of `names`. Returns how many."""
    book = PriceBook()
    pairs = Call.objects.order_by().values_list("model", "provider").distinct()
    models = {model for model, provider in pairs if names.intersection(book.names(model, provider))}
    affected = Call.objects.filter(model__in=models).order_by()
    for project, pk in list(affected.values_list("project", "conversation").distinct()):
        with transaction.atomic():
            locked(Project(pk=project))
            for conversation in Conversation.with_tests.filter(pk=pk):
                reprice_conversation(conversation, book)
    return affected.exclude(cost_source=Call.CostSource.REPORTED).count()


def reprice_conversation(conversation: Conversation, book: PriceBook) -> None:
    calls = list(conversation.calls.all())
    _cost_again(calls, _first_measured(calls), book)
    refresh_totals([conversation])


def _first_measured(calls: Iterable[Call]) -> Call | None:
    """Finds the earliest call with both messages and reported usage, which anchors the scale."""
    measured = (
        call
        for call in calls
        if call.input_tokens and call.ranges and call.usage_source != Call.UsageSource.ESTIMATED
    )
    return min(measured, key=lambda call: call.timestamp, default=None)


def _cost_again(calls: list[Call], first: Call | None, book: PriceBook) -> None:
    rollups.subtract(calls)
    for call in calls:
        _cost(call, first, book)
    bulk.update(calls, _COSTED_FIELDS)
    rollups.add(calls)


def _cost(call: Call, first: Call | None, book: PriceBook) -> None:
    """Sets the call's _COSTED_FIELDS."""
    sizes = call.breakdown
    if call.usage_source != Call.UsageSource.ESTIMATED and first:
        anchor = (first.breakdown.total, first.input_tokens)
        fit_scale = scale_of_trimmed if call.was_trimmed else scale_to_bill
        call.scale = fit_scale(sizes.total, call.input_tokens, anchor)
    call.resent_tokens = _resent_tokens(call, sizes)

    quote = book.quote_call(call)
    tariff = quote.tariff
    is_all_we_have = call.cost_source == Call.CostSource.EXPORTED and not tariff
    if call.cost_source != Call.CostSource.REPORTED and not is_all_we_have:
        call.cost_usd = _cost_at(call, tariff, book)
        call.cost_source = quote.source
    call.cost_usd = _as_stored(call.cost_usd)
    call.resent_cost_usd = _as_stored(_resent_cost(call, sizes, tariff))
    if tariff:
        call.full_price = tariff.quick_cost(full_input(call), call.output_tokens, 0, 0, 0)
    else:
        call.full_price = None


def _resent_tokens(call: Call, sizes: Breakdown) -> int | None:
    """Scales the resent history to the bill. It is unknown if the request wasn't logged."""
    if call.purpose == Call.Purpose.CHAT and call.input_tokens and not call.ranges:
        return None
    return min(call.input_tokens, round(sizes.resent * call.scale))


def _cost_at(call: Call, tariff: Tariff | None, book: PriceBook) -> Decimal | None:
    if not call.input_tokens and not call.output_tokens:  # Refused, so nothing was billed.
        return Decimal(0)
    if not tariff:
        return None
    cost = tariff.cost(call.usage)
    for usage, model in billed_apart(call.raw_usage, call.usage):
        its_tariff: Tariff | None = tariff
        if model and model != call.model:
            its_tariff = book.quote(model, call.provider, call.timestamp, call.service_tier).tariff
        if not its_tariff:
            return None
        cost += its_tariff.cost(usage)
    return cost


def _as_stored(dollars: Decimal | None) -> Decimal | None:
    return None if dollars is None else round(dollars, PLACES)


def _resent_cost(call: Call, sizes: Breakdown, tariff: Tariff | None) -> Decimal | None:
    """Works out the part of the call's cost that paid for the history before its fresh tokens."""
    if call.cost_usd is None or call.resent_tokens is None or (call.resent_tokens and not tariff):
        return None
    if tariff is None or not (listed := tariff.cost(call.usage)):
        return Decimal(0)
    stop = max(call.resent_tokens, call.input_tokens - round(sizes.fresh * call.scale))
    return tariff.input_cost(call.usage, stop - call.resent_tokens, stop) * call.cost_usd / listed
