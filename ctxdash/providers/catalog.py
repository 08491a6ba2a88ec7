"""List prices and input limits, from genai-prices' bundled data. Nothing is fetched."""

import re
import sys
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from ctxdash.lib.data_files import load_toml
from ctxdash.providers.pricing import Rates, Tariff

_RATE_KEYS = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
)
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
    # By the price's id. The price is held too, so that its id can't be reused.
    _tariffs: dict[int, tuple[ModelPrice, Tariff | None]] = field(default_factory=dict)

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

    def tariff(self, at: datetime, service_tier: str = "") -> Tariff | None:
        """Returns the prices in force at a moment, or None if the model has none by the token."""
        if service_tier and self.model.price_variants:
            key = "processing" if service_tier == "batch" else "service_tier"
            return self._to_tariff(self.model.get_prices(at, {key: service_tier}))
        price = self.model.get_prices(at)
        if id(price) not in self._tariffs:
            self._tariffs[id(price)] = (price, self._to_tariff(price))
        _price, tariff = self._tariffs[id(price)]
        return tariff

    def _to_tariff(self, price: ModelPrice) -> Tariff | None:
        # No token price means a subscription or another unit, unless the name says free.
        if price.input_mtok is None and not self.model.id.endswith(":free"):
            return None
        starts: set[int] = set()
        for key in _RATE_KEYS:
            rate = getattr(price, key)
            if isinstance(rate, TieredPrices):
                starts.update(tier.start for tier in rate.tiers)
        tiers = tuple((start, _rates(price, start + 1)) for start in sorted(starts))
        return Tariff(_rates(price, 0), tiers)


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
    if _BEDROCK_ID.match(model):
        attempts.append((model, "aws"))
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
        return Listing(vendor.id, info)
    return None


def provider_at(url: str) -> str:
    """Names the provider that serves `url`. The address can hold a key, so it is never kept."""
    for provider in get_snapshot().providers:
        if re.match(provider.api_pattern, url):
            return provider.id
    return ""


def _rates(price: ModelPrice, input_tokens: int) -> Rates:
    """Returns the rates for a prompt of this size."""
    per_thousand_calls = _rate_at(price.requests_kcount, input_tokens) or Decimal(0)
    return Rates.of(
        input=_rate_at(price.input_mtok, input_tokens) or Decimal(0),
        output=_rate_at(price.output_mtok, input_tokens) or Decimal(0),
        cache_read=_rate_at(price.cache_read_mtok, input_tokens),
        cache_write=_rate_at(price.cache_write_mtok, input_tokens),
        cache_write_1h=_rate_at(price.cache_write_1h_mtok, input_tokens),
        per_call=per_thousand_calls / 1000,
    )


def _rate_at(rate: Decimal | TieredPrices | None, input_tokens: int) -> Decimal | None:
    if not isinstance(rate, TieredPrices):
        return rate
    for tier in reversed(rate.tiers):
        if input_tokens > tier.start:
            return tier.price
    return rate.base
