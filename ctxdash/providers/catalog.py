"""List prices and input limits, from genai-prices' bundled data. Nothing is fetched."""

import re
import sys
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    PriceVariant,
    StartDateConstraint,
    TieredPrices,
)

from ctxdash.lib.data_files import load_toml
from ctxdash.providers.modifiers import BATCH, STANDARD, Terms
from ctxdash.providers.pricing import Rates, Tariff

_KINDS_OF_TOKEN = (
    "input_audio", "input_image", "input_video", "cache_audio_read", "cache_image_read",
    "output_audio", "output_image", "output_video", "output_reasoning", "output_citation",
)  # fmt: skip
# genai-prices doesn't list this: Anthropic asks a tenth more for tokens when inference stays in the US.
_REGION_FACTORS = {"us": Decimal("1.1")}
# These ask half for any model that they run in a batch, also where genai-prices doesn't say so.
HALF_PRICE_BATCHES = ("anthropic", "aws", "azure", "google", "openai")
_LOCAL_SERVERS = {"ollama", "ollama_chat", "vllm", "llama.cpp", "llamacpp", "lmstudio", "local"}
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?[a-z]+\.[a-z]")
_INPUT_LIMITS = load_toml(__file__)
# By the start of a name. genai-prices finds these embedding models only under their vendor.
_VENDORS = {"text-embedding-": "openai", "embed-": "cohere"}
_ANY_REPLY = sys.maxsize


@dataclass
class Listing:
    """A model's entry in genai-prices."""

    provider: str
    model: ModelInfo
    # False where the provider only resells a model that is listed under its maker. The maker's
    # rates for tiers and fast mode aren't known to hold there.
    is_providers_own: bool = True
    # By the standard price's id, the variants in force and the factor. The price is held
    # too, so that its id can't be reused.
    _tariffs: dict[tuple[object, ...], tuple[ModelPrice, Tariff | None]] = field(
        default_factory=dict
    )

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model.id}"

    @property
    def input_limit(self) -> int | None:
        model = self.model.id.rpartition("/")[2]
        window = self.model.context_window
        for family in _INPUT_LIMITS["families"]:
            if model.startswith(family["prefix"]) and window == family["context_window"]:
                return family["input_limit"]
        return _INPUT_LIMITS["models"].get(model, window)

    @property
    def reply_allowance(self) -> int:
        """The tokens of a reply that take nothing from the input limit."""
        model = self.model.id.rpartition("/")[2]
        if model.startswith(tuple(_INPUT_LIMITS["replies_apart"])):
            return _ANY_REPLY
        return max(0, (self.model.context_window or 0) - (self.input_limit or 0))

    def tariff(self, at: datetime, terms: Terms = STANDARD) -> Tariff | None:
        """Returns the prices in force at a moment, or None if the model has none by the token."""
        context = _price_context(terms) if self.is_providers_own else {}
        factor = _REGION_FACTORS.get(terms.region, Decimal(1))
        tier = Terms(terms.service_tier)
        if variants := self._variants(tier):
            at, share = self._as_first_listed(at, tier, variants)
            factor *= share
        elif self._is_half_price(tier):
            factor /= 2
        in_force = [
            id(variant)
            for variant in self._variants(terms)
            if variant.constraint is None or variant.constraint.active(at)
        ]
        standard = self.model.get_prices(at)
        key = (id(standard), factor, *in_force)
        if key not in self._tariffs:
            tariff = self._to_tariff(self.model.get_prices(at, context), factor)
            self._tariffs[key] = (standard, tariff)
        _price, tariff = self._tariffs[key]
        return tariff

    def has_rates_for(self, terms: Terms) -> bool:
        """Tells whether the terms have rates of their own. If not, `tariff` gives the standard."""
        return bool(self._variants(terms)) or self._is_half_price(terms)

    def _is_half_price(self, terms: Terms) -> bool:
        return terms.service_tier == BATCH and self.provider in HALF_PRICE_BATCHES

    def _variants(self, terms: Terms) -> list[PriceVariant]:
        """Finds the rates that are listed for these terms, from whatever day."""
        if not self.is_providers_own or not self.model.price_variants:
            return []
        context = _price_context(terms).items()
        return [each for each in self.model.price_variants if each.when.items() <= context]

    def _as_first_listed(
        self, at: datetime, tier: Terms, variants: list[PriceVariant]
    ) -> tuple[datetime, Decimal]:
        """Gives the moment to price a tier's call at, and a factor for the rates of that moment.

        genai-prices dates a tier's rates from when it first checked them, but a call shows that
        its tier was on offer. If the standard rates have changed since, so have the tier's.
        """
        days = []
        for variant in variants:
            if not isinstance(variant.constraint, StartDateConstraint):
                return at, Decimal(1)
            days.append(variant.constraint.start_date)
        listed = max(at, datetime.combine(min(days), time(), UTC))
        standard = self.model.get_prices(listed)
        if listed == at or standard == self.model.get_prices(at):
            return listed, Decimal(1)
        usual = _rates(standard, 0).input
        in_the_tier = _rates(self.model.get_prices(listed, _price_context(tier)), 0).input
        return at, in_the_tier / usual if usual else Decimal(1)

    def _to_tariff(self, price: ModelPrice, factor: Decimal) -> Tariff | None:
        # No token price means a subscription or another unit, unless the name says free.
        if price.input_mtok is None and not self.model.id.endswith(":free"):
            return None
        starts: set[int] = set()
        for rate in vars(price).values():
            if isinstance(rate, TieredPrices):
                starts.update(tier.start for tier in rate.tiers)
        tiers = tuple((start, _rates(price, start + 1).times(factor)) for start in sorted(starts))
        return Tariff(_rates(price, 0).times(factor), tiers)


@lru_cache(maxsize=4096)
def find_listing(model: str, provider: str = "") -> Listing | None:
    """Finds a model under the call's provider, then the vendor that prefixes it, then by name."""
    model = model.strip().lower()
    prefix, _slash, bare_name = model.rpartition("/")
    if provider.lower() in _LOCAL_SERVERS or prefix in _LOCAL_SERVERS:
        return None
    attempts = []
    if provider:
        attempts.append((model, provider))
    if prefix:
        attempts.append((bare_name, prefix.rpartition("/")[2]))
    if _BEDROCK_ID.match(bare_name):
        attempts.append((bare_name, "aws"))
    if ":" not in bare_name:  # A tag, as in deepseek-r1:8b, is Ollama's.
        attempts.append((bare_name, ""))
    for start, vendor_id in _VENDORS.items():
        if bare_name.startswith(start):
            attempts.append((bare_name, vendor_id))
    for name, provider_id in attempts:
        try:
            vendor, info = get_snapshot().find_provider_model(name, None, provider_id or None, None)
        except LookupError:
            continue
        return Listing(vendor.id, info, any(info is own for own in vendor.models))
    return None


def provider_at(url: str) -> str:
    """Names the provider that serves `url`. The address can hold a key, so it is never kept."""
    for provider in get_snapshot().providers:
        if re.match(provider.api_pattern, url):
            return provider.id
    return ""


def _price_context(terms: Terms) -> dict[str, str]:
    tier_key = "processing" if terms.service_tier == BATCH else "service_tier"
    return {tier_key: terms.service_tier, "speed": terms.speed}


def _rates(price: ModelPrice, input_tokens: int) -> Rates:
    """Returns the rates for a prompt of this size."""

    def for_a_million(kind: str) -> Decimal | None:
        return _rate_at(getattr(price, f"{kind}_mtok"), input_tokens)

    def for_one(use: str) -> Decimal:
        return (_rate_at(getattr(price, f"{use}_kcount"), input_tokens) or Decimal(0)) / 1000

    rates = Rates.of(
        input=for_a_million("input") or Decimal(0),
        output=for_a_million("output") or Decimal(0),
        cache_read=for_a_million("cache_read"),
        cache_write=for_a_million("cache_write"),
        cache_write_1h=for_a_million("cache_write_1h"),
        per_call=for_one("requests"),
    )
    by_kind = {kind: for_a_million(kind) for kind in _KINDS_OF_TOKEN}
    return replace(
        rates,
        by_kind={kind: rate for kind, rate in by_kind.items() if rate is not None},
        per_web_search=for_one("web_searches"),
        per_storage_search=for_one("storage_searches"),
    )


def _rate_at(rate: Decimal | TieredPrices | None, input_tokens: int) -> Decimal | None:
    if not isinstance(rate, TieredPrices):
        return rate
    for tier in reversed(rate.tiers):
        if input_tokens > tier.start:
            return tier.price
    return rate.base
