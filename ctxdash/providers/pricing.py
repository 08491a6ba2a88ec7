"""From token counts to dollars."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from ctxdash.providers.usage import Usage

MILLION = 1_000_000
EXPLICIT_CACHE = "explicit cache"  # In place of a service tier.


class TokenPrices(NamedTuple):
    """Dollars for one token, as floats, for a replay's inner loop."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    per_call: float


@dataclass(frozen=True)
class Rates:
    """Dollars for a million tokens."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    per_call: Decimal = Decimal(0)

    @classmethod
    def of(
        cls,
        input: Decimal,
        output: Decimal,
        cache_read: Decimal | None = None,
        cache_write: Decimal | None = None,
        cache_write_1h: Decimal | None = None,
        per_call: Decimal = Decimal(0),
    ) -> "Rates":
        """Makes rates in which a cache bucket with no price of its own costs as plain input."""
        read = input if cache_read is None else cache_read
        write = input if cache_write is None else cache_write
        write_1h = write if cache_write_1h is None else cache_write_1h
        return cls(input, output, read, write, write_1h, per_call)

    @cached_property
    def per_token(self) -> TokenPrices:
        return TokenPrices(
            input=float(self.input / MILLION),
            output=float(self.output / MILLION),
            cache_read=float(self.cache_read / MILLION),
            cache_write=float(self.cache_write / MILLION),
            cache_write_1h=float(self.cache_write_1h / MILLION),
            per_call=float(self.per_call),
        )


@dataclass(frozen=True, slots=True)
class Tariff:
    """A model's prices at one moment. A long-context tier applies to the whole call."""

    rates: Rates
    tiers: tuple[tuple[int, Rates], ...] = ()  # Input above which each applies, ascending.

    def rates_for(self, input_tokens: int) -> Rates:
        found = self.rates
        for threshold, rates in self.tiers:
            if input_tokens > threshold:
                found = rates
        return found

    def cost(self, usage: Usage) -> Decimal:
        rates = self.rates_for(usage.input_tokens)
        output = usage.output_tokens * rates.output / MILLION
        return self.input_cost(usage, 0, usage.input_tokens) + output + rates.per_call

    def quick_cost(
        self, tokens: int, output: int, read: int, written: int, for_an_hour: int
    ) -> float:
        """Works out `cost` in floats, for a replay's inner loop.

        Of the prompt's `tokens`, some are `read` from the cache and some `written` to it.
        `for_an_hour` is a part of those written.
        """
        prices = self.rates_for(tokens).per_token
        uncached = (tokens - read - written) * prices.input
        cached = (
            read * prices.cache_read
            + (written - for_an_hour) * prices.cache_write
            + for_an_hour * prices.cache_write_1h
        )
        return uncached + cached + output * prices.output + prices.per_call

    def input_cost(self, usage: Usage, start: int, stop: int) -> Decimal:
        """Prices the prompt's tokens from `start` to `stop`.

        Caches match on a prefix, so reads come first, then writes, then plain input.
        """
        rates = self.rates_for(usage.input_tokens)
        read_end = usage.cache_read_tokens
        write_end = read_end + usage.cache_write_tokens
        hour_end = min(read_end + usage.cache_write_1h_tokens, write_end)
        stretches = (
            (read_end, rates.cache_read),
            (hour_end, rates.cache_write_1h),
            (write_end, rates.cache_write),
            (stop, rates.input),
        )
        total = Decimal(0)
        for end, rate in stretches:
            if (tokens := min(end, stop) - start) > 0:
                total += tokens * rate
                start += tokens
        return total / MILLION
