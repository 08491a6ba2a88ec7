"""Finds a model's cache rules: those that ship, with the admin's changes on top."""

from dataclasses import replace
from typing import Any

from django.utils import timezone

from ctxdash.providers.cache_rules import CacheKind, CacheRules, find_cache_rules, usual_rules
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.store.models import CacheRule, Call


class CacheBook:
    """A snapshot: make a new one to see later edits."""

    def __init__(self, prices: PriceBook) -> None:
        self._prices = prices
        self._own = {row.model: row for row in CacheRule.objects.all()}

    def rules(self, model: str, provider: str = "") -> CacheRules | None:
        """Gives the rules under any name that the model goes by; None if they aren't known."""
        names = self._prices.names(model, provider)
        rules = next(filter(None, map(find_cache_rules, names)), None)
        if own := next((self._own[name] for name in names if name in self._own), None):
            rules = _with_changes(rules, own)
        if rules and rules.kind == CacheKind.MARKS:
            return self._with_own_prices(rules, model, provider)
        return rules

    def ships_rules(self, model: str) -> bool:
        return any(map(find_cache_rules, self._prices.names(model)))

    def _with_own_prices(self, rules: CacheRules, model: str, provider: str) -> CacheRules:
        """Lets the admin's own prices decide which marks pay."""
        quote = self._prices.quote(model, provider, timezone.now())
        if not quote.tariff or quote.source != Call.CostSource.CUSTOM:
            return rules
        prices = quote.tariff.rates.per_token
        if not prices.input:
            return rules
        # With no price of its own, the longer lifetime would look free.
        has_long_price = prices.cache_write_1h != prices.cache_write
        return replace(
            rules,
            read_price=prices.cache_read / prices.input,
            write_price=prices.cache_write / prices.input,
            long_write_price=prices.cache_write_1h / prices.input if has_long_price else None,
        )


def _with_changes(shipped: CacheRules | None, own: CacheRule) -> CacheRules | None:
    rules = shipped
    if own.kind and not (shipped and own.kind in (shipped.kind, shipped.mark_field)):
        rules = usual_rules(own.kind)
    if rules is None:
        return None
    changes: dict[str, Any] = {
        "minimum": own.minimum,
        "highest_minimum": own.minimum,
        "step": own.step,
        "look_back": own.look_back,
        "lifetime_seconds": _seconds(own.lifetime_minutes),
        "long_lifetime_seconds": _seconds(own.long_lifetime_minutes),
        "takes_key": own.takes_key,
    }
    return replace(rules, **{name: value for name, value in changes.items() if value is not None})


def _seconds(minutes: int | None) -> int | None:
    return None if minutes is None else 60 * minutes
