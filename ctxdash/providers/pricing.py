"""From token counts to dollars."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from ctxdash.providers.modifiers import NO_EXTRAS, Extras
from ctxdash.providers.usage import Usage

MILLION = 1_000_000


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
    # For the kinds of token that have a rate of their own, by their names in Extras.
    by_kind: Mapping[str, Decimal] = field(default_factory=dict, hash=False)
    per_web_search: Decimal = Decimal(0)
    per_storage_search: Decimal = Decimal(0)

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

    def times(self, factor: Decimal) -> "Rates":
        """Multiplies the rates for tokens, and leaves the fees."""
        return replace(
            self,
            input=self.input * factor,
            output=self.output * factor,
            cache_read=self.cache_read * factor,
            cache_write=self.cache_write * factor,
            cache_write_1h=self.cache_write_1h * factor,
            by_kind={kind: rate * factor for kind, rate in self.by_kind.items()},
        )

    def with_extras_of(self, other: "Rates") -> "Rates":
        """Takes from `other` the rates for searches and for kinds of token."""
        return replace(
            self,
            by_kind=other.by_kind,
            per_web_search=other.per_web_search,
            per_storage_search=other.per_storage_search,
        )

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

    def cost_of_extras(self, usage: Usage, extras: Extras) -> Decimal:
        """Works out what the call's searches and kinds of token add to `cost`."""
        rates = self.rates_for(usage.input_tokens)
        if extras == NO_EXTRAS and not rates.by_kind:
            return Decimal(0)
        tokens = _input_surcharge(rates, usage, extras) + _output_surcharge(rates, usage, extras)
        return (
            tokens / MILLION
            + extras.web_searches * rates.per_web_search
            + extras.storage_searches * rates.per_storage_search
        )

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


def _input_surcharge(rates: Rates, usage: Usage, extras: Extras) -> Decimal:
    """Works out what audio, pictures and video cost beyond text, in millionths of a dollar."""
    total = Decimal(0)
    uncached = max(0, usage.input_tokens - usage.cache_read_tokens)
    for kind, reported, reported_as_cached in (
        ("audio", extras.input_audio, extras.cache_audio_read),
        ("image", extras.input_image, extras.cache_image_read),
        ("video", extras.input_video, 0),
    ):
        rate = rates.by_kind.get(f"input_{kind}")
        if rate is None:
            continue
        tokens = min(reported, usage.input_tokens)
        if (cached_rate := rates.by_kind.get(f"cache_{kind}_read")) is not None:
            # Where the log doesn't say, as few were cached as the counts allow.
            cached = min(
                tokens, usage.cache_read_tokens, max(reported_as_cached, tokens - uncached)
            )
            total += cached * (cached_rate - rates.cache_read)
            tokens -= cached
        total += tokens * (rate - rates.input)
    return total


def _output_surcharge(rates: Rates, usage: Usage, extras: Extras) -> Decimal:
    """Does the same for the output, and adds the tokens that are billed without being counted in it."""
    total = Decimal(0)
    for kind, tokens in (
        ("output_audio", extras.output_audio),
        ("output_image", extras.output_image),
        ("output_video", extras.output_video),
        ("output_reasoning", 0 if extras.uncounted_reasoning else usage.reasoning_tokens),
    ):
        rate = rates.by_kind.get(kind, rates.output)
        total += min(tokens, usage.output_tokens) * (rate - rates.output)
    total += extras.uncounted_reasoning * rates.by_kind.get("output_reasoning", rates.output)
    return total + extras.output_citation * rates.by_kind.get("output_citation", rates.output)
