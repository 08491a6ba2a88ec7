"""Finds a model's price: the admin's own, through any alias, or else the list's."""

from collections import defaultdict
from datetime import UTC, date, datetime
from typing import NamedTuple

from ctxdash.formats.price_modifiers import read_terms
from ctxdash.providers.catalog import Listing, find_listing
from ctxdash.providers.modifiers import EXPLICIT_CACHE, PLAIN_TERMS, STANDARD, Terms
from ctxdash.providers.pricing import Tariff
from ctxdash.store.models import Call, Currency, ModelAlias, ModelPrice, MoneySettings


class Quote(NamedTuple):
    tariff: Tariff | None
    source: str = ""
    priced_as: str = ""
    unpriced_terms: tuple[str, ...] = ()  # A tier or a speed that was taken for the standard one.


class PriceBook:
    """A snapshot of the admin's prices and aliases. Make a new one to see later edits."""

    def __init__(self) -> None:
        self._aliases = dict(ModelAlias.objects.values_list("alias", "model"))
        self._prices: defaultdict[str, list[ModelPrice]] = defaultdict(list)
        rows = ModelPrice.objects.all()
        self._yuan = MoneySettings.rate() if any(p.currency == Currency.CNY for p in rows) else None
        for price in sorted(rows, key=lambda row: row.valid_from or date.min, reverse=True):
            self._prices[price.model].append(price)

    def quote(self, model: str, provider: str, at: datetime, terms: Terms = STANDARD) -> Quote:
        listing = self._listing(model, provider)
        listed = listing.tariff(at, terms) if listing else None
        day = at.astimezone(UTC).date()
        for price in self._own_prices(model, provider):
            if price.valid_from and price.valid_from > day:
                continue
            if tariff := price.tariff(self._yuan, terms.service_tier):
                if listed and tariff.rates.input:  # The admin can't set these, and 0 means free.
                    tariff = Tariff(tariff.rates.with_extras_of(listed.rates))
                return Quote(tariff, Call.CostSource.CUSTOM, price.model, _unpriced(terms))
        if listing and listed:
            return Quote(listed, Call.CostSource.LIST, listing.name, _unpriced(terms, listing))
        return Quote(None)

    def quote_call(self, call: Call) -> Quote:
        return self.quote(call.model, call.provider, call.timestamp, terms_of(call))

    def input_limit(self, model: str, provider: str = "") -> int | None:
        for price in self._own_prices(model, provider):
            if price.input_limit:
                return price.input_limit
        listing = self._listing(model, provider)
        return listing.input_limit if listing else None

    def reply_allowance(self, model: str, provider: str = "") -> int:
        """Gives the tokens of a reply that take nothing from the model's input limit."""
        listing = self._listing(model, provider)
        return listing.reply_allowance if listing else 0

    def names(self, model: str, provider: str = "") -> list[str]:
        """Lists what a model goes by, most particular first: gpt-4o also covers its dated names."""
        name = model.lower()
        listing = self._listing(model, provider)
        listed = [listing.model.id.lower()] if listing else []
        return [name, self._aliases.get(name, name), *listed]

    def _own_prices(self, model: str, provider: str) -> list[ModelPrice]:
        names = self.names(model, provider) if self._prices else []
        return [price for name in names for price in self._prices.get(name, ())]

    def _listing(self, model: str, provider: str) -> Listing | None:
        return find_listing(self._aliases.get(model.lower(), model), provider) if model else None


def terms_of(call: Call) -> Terms:
    return read_terms(call.raw_usage, call.service_tier, call.price_details)


def _unpriced(terms: Terms, listing: Listing | None = None) -> tuple[str, ...]:
    """Names the tier and the speed that have no rates in the listing. An own price has none."""
    words = []
    for word, alone in (
        (terms.service_tier, Terms(service_tier=terms.service_tier)),
        (terms.speed, Terms(speed=terms.speed)),
    ):
        is_plain = word in PLAIN_TERMS or word == EXPLICIT_CACHE
        if not is_plain and not (listing and listing.has_rates_for(alone)):
            words.append(word)
    return tuple(words)
