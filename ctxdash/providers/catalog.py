"""List prices and input limits, from genai-prices' bundled data. Nothing is fetched."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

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

# The catalog lists context windows. For these models the input limit is another number.
_GPT5_WINDOW, _GPT5_INPUT_LIMIT = 400_000, 272_000
_INPUT_LIMITS = {
    "deepseek-chat": 131_072,
    "gemini-2.5-pro": 1_048_576,
    "gemini-3-pro-preview": 1_048_576,
    "gemini-3.1-pro-preview": 1_048_576,
}


@dataclass
class Listing:
    provider: str
    model: ModelInfo
    _tariffs: dict[int, tuple[ModelPrice, Tariff | None]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model.id}"

    @property
    def input_limit(self) -> int | None:
        model = self.model.id.rpartition("/")[2]
        if model.startswith("gpt-5") and self.model.context_window == _GPT5_WINDOW:
            return _GPT5_INPUT_LIMIT
        return _INPUT_LIMITS.get(model, self.model.context_window)

    def tariff(self, at: datetime, service_tier: str = "") -> Tariff | None:
        if service_tier and self.model.price_variants:
            key = "processing" if service_tier == "batch" else "service_tier"
            return self._tariff(self.model.get_prices(at, {key: service_tier}))
        price = self.model.get_prices(at)
        if id(price) not in self._tariffs:
            self._tariffs[id(price)] = (price, self._tariff(price))
        return self._tariffs[id(price)][1]

    def _tariff(self, price: ModelPrice) -> Tariff | None:
        # No token price means a subscription or another unit, unless the name says free.
        if price.input_mtok is None and not self.model.id.endswith(":free"):
            return None
        values = [getattr(price, key) for key in _RATE_KEYS]
        starts = {t.start for v in values if isinstance(v, TieredPrices) for t in v.tiers}
        tiers = tuple((start, _rates(price, start + 1)) for start in sorted(starts))
        return Tariff(_rates(price, 0), tiers)


@lru_cache(maxsize=4096)
def find_listing(model: str, provider: str = "") -> Listing | None:
    """Look under the call's provider, then the vendor that prefixes the name, then by name."""
    model = model.strip().lower()
    prefix, _, bare = model.rpartition("/")
    attempts = [(model, provider)] if provider else []
    attempts += [(bare, prefix.rpartition("/")[2])] if prefix else []
    attempts += [(model, "aws")] if _BEDROCK_ID.match(model) else []
    is_local = provider.lower() in _LOCAL_SERVERS or prefix in _LOCAL_SERVERS
    attempts += [] if ":" in bare else [(bare, "")]  # A tag, as in deepseek-r1:8b, is Ollama's.
    for name, provider_id in () if is_local else attempts:
        try:
            vendor, info = get_snapshot().find_provider_model(name, None, provider_id or None, None)
        except LookupError:
            continue
        return Listing(vendor.id, info)
    return None


def provider_at(url: str) -> str:
    """The provider that serves `url`. The address itself can hold a key, so it is never kept."""
    return next((p.id for p in get_snapshot().providers if re.match(p.api_pattern, url)), "")


def _rates(price: ModelPrice, input_tokens: int) -> Rates:
    plain, output, read, write, write_1h = (
        _at(getattr(price, k), input_tokens) for k in _RATE_KEYS
    )
    per_call = (_at(price.requests_kcount, input_tokens) or Decimal(0)) / 1000
    return Rates.of(plain or Decimal(0), output or Decimal(0), read, write, write_1h, per_call)


def _at(value: Decimal | TieredPrices | None, input_tokens: int) -> Decimal | None:
    if not isinstance(value, TieredPrices):
        return value
    return next((t.price for t in reversed(value.tiers) if input_tokens > t.start), value.base)
