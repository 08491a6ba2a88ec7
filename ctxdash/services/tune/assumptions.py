"""What a replay's figures rest on besides the calls, so that old figures can be told from current."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path

from django.db.models import Model

from ctxdash.providers import cache_rules
from ctxdash.providers.apis import Api
from ctxdash.services.costs.repricing import outstanding
from ctxdash.services.upstreams import Upstreams
from ctxdash.store.models import CacheRule, Currency, ModelAlias, ModelPrice, MoneySettings, Project

# Raise it when a change to the replay gives other figures for the same calls.
_REPLAY_VERSION = 4


def current_assumptions(project: Project) -> str:
    """Hashes the prices, aliases, cache rules and upstreams by which a replay would go now."""
    prices = _rows(ModelPrice)
    has_yuan_prices = any(price["currency"] == Currency.CNY for price in prices)
    assumptions = {
        "shipped": _shipped(),
        "prices": prices,
        "yuan": MoneySettings.rate() if has_yuan_prices else None,
        "is_repricing": outstanding().exists(),  # The calls' costs lag behind the prices.
        "aliases": _rows(ModelAlias),
        "cache_rules": _rows(CacheRule),
        "upstreams": _who_takes_cache_fields(project),
        "summary_model": project.summary_model,
    }
    return hashlib.sha256(json.dumps(assumptions, default=str).encode()).hexdigest()


@cache
def _shipped() -> list[object]:
    """Names what an upgrade can change: the replay itself, the list prices and the cache rules."""
    rules = Path(cache_rules.__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return [_REPLAY_VERSION, version("genai-prices"), rules]


def _rows(table: type[Model]) -> list[dict[str, object]]:
    return list(table._default_manager.order_by("pk").values())


def _who_takes_cache_fields(project: Project) -> list[tuple[Api, str, bool]]:
    """Lists each API's upstreams in the order of routing; nothing if none refuses the fields."""
    upstreams = Upstreams(project)
    routes = [
        (api, upstream.model_patterns, upstream.can_be_sent_cache_fields(api))
        for api in (Api.CHAT, Api.MESSAGES, Api.RESPONSES)
        for upstream in upstreams.speaking(api)
    ]
    if all(takes_fields for _api, _models, takes_fields in routes):
        return []
    return routes
