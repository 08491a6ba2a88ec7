"""Works out what a call comes to at our prices, and how much of that no policy could save."""

from decimal import Decimal
from typing import NamedTuple

from ctxdash.formats.price_modifiers import read_extras
from ctxdash.formats.provider_usage import earlier_prompts, side_runs
from ctxdash.providers.pricing import Tariff
from ctxdash.services.costs.price_book import PriceBook, terms_of
from ctxdash.store.models import Call


class Bill(NamedTuple):
    """A call's price. `fees` is the part that is taken to stay the same however it is trimmed.

    That is its searches, its advisors and compactions, and what audio or pictures cost beyond text.
    """

    total: Decimal
    fees: Decimal = Decimal(0)


def bill_of(call: Call, tariff: Tariff | None, book: PriceBook) -> Bill | None:
    """Prices a call whose model has this tariff. Returns None if any part of it has no price."""
    if call.has_only_unread_usage:
        return None
    if not call.input_tokens and not call.output_tokens:  # Refused, so nothing was billed.
        return Bill(Decimal(0))
    if not tariff:
        return None
    usage = call.usage
    tokens = tariff.cost(usage) + sum(map(tariff.cost, earlier_prompts(call.raw_usage, usage)))
    fees = tariff.cost_of_extras(usage, read_extras(call.raw_usage, usage, call.price_details))
    for run in side_runs(call.raw_usage):
        its_tariff: Tariff | None = tariff
        if run.model:  # Fast mode is the call's own model's alone.
            terms = terms_of(call)._replace(speed="")
            its_tariff = book.quote(run.model, call.provider, call.timestamp, terms).tariff
        if not its_tariff:
            return None
        fees += its_tariff.cost(run.usage)
    return Bill(tokens + fees, fees)
