"""Reads what changes a call's price: its terms, and the counts that have rates of their own.

Most of it stands in the usage object, and is read from there whenever a call is priced. What a
log says elsewhere is kept beside it as *price details*: a dict with the fields' names as keys.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.fields import mapping, objects
from ctxdash.lib.data_files import load_toml
from ctxdash.providers.modifiers import NO_EXTRAS, Extras, Terms
from ctxdash.providers.usage import Usage

PriceDetails = dict[str, Any]

_NAMES = load_toml(__file__)
_MAX_COUNT = 1_000_000_000
_MAX_SEARCHES = 100_000
_MAX_WORD = 40
# Asked for by name, these are served or refused. "auto" and the like say nothing.
_TIERS_ASKED_FOR = ("flex", "priority", "fast", "ultrafast")


def _by_first_key(table: Mapping[str, list[str]]) -> dict[str, list[tuple[str, list[str]]]]:
    """Indexes paths by their first key, so that a usage object is read in one pass."""
    index: dict[str, list[tuple[str, list[str]]]] = {}
    for name, paths in table.items():
        for first, *rest in (path.split(".") for path in paths):
            index.setdefault(first, []).append((name, rest))
    return index


_EXTRA_PATHS = _by_first_key(_NAMES["extras"])


def read_terms(raw_usage: object, service_tier: str = "", details: object = None) -> Terms:
    """Reads a call's terms. What was served wins over the details, which may be only asked for."""
    raw = mapping(raw_usage)
    terms = {}
    for name, keys in _NAMES["terms"].items():
        values = [*map(raw.get, keys), mapping(details).get(name)]
        if name == "service_tier":
            values.insert(0, service_tier)
        terms[name] = next(filter(None, map(_word, values)), "")
    return Terms(**terms)


def read_extras(raw_usage: object, usage: Usage, details: object = None) -> Extras:
    """Reads the counts that may have rates of their own. One that is no count is passed over."""
    raw = mapping(raw_usage)
    counts = {name: _count(value) for name, value in mapping(details).items()}
    for key, value in raw.items():
        for name, rest in _EXTRA_PATHS.get(key, ()):
            counts[name] = _count(_at(value, rest)) or counts.get(name, 0)
    counts |= _by_modality(raw)
    is_perplexity = "citation_tokens" in raw or "num_search_queries" in raw
    if is_perplexity and usage.output_tokens == raw.get("completion_tokens"):
        counts["uncounted_reasoning"] = _count(raw.get("reasoning_tokens"))
    found = {name: count for name, count in counts.items() if count and name in Extras._fields}
    for name in ("web_searches", "storage_searches"):
        if found.get(name, 0) > _MAX_SEARCHES:
            del found[name]
    return Extras(**found) if found else NO_EXTRAS


def details_of_request(request: Mapping[str, Any]) -> PriceDetails:
    """Gives the terms that a request asks for, which serve where the response names none."""
    if not request:
        return {}
    tier = request.get("service_tier") or request.get("serviceTier")
    tier = _word(mapping(tier).get("type") or tier)  # Bedrock's is an object.
    return known_details(
        {
            "service_tier": tier if tier in _TIERS_ASKED_FOR else "",
            "speed": request.get("speed"),
            "region": request.get("inference_geo"),
        }
    )


def known_details(values: Mapping[str, Any]) -> PriceDetails:
    """Keeps the values that are words for a field of Terms, or counts for one of Extras."""
    if not any(values.values()):
        return {}
    details: PriceDetails = {name: _word(values.get(name)) for name in Terms._fields}
    details |= {name: _count(values[name]) for name in Extras._fields if name in values}
    return {name: value for name, value in details.items() if value}


def details_of_usage(raw_usage: object) -> PriceDetails:
    """Gives the details of a provider's usage object that is not kept as the call's raw usage."""
    if not raw_usage:
        return {}
    return known_details(
        read_terms(raw_usage)._asdict() | read_extras(raw_usage, Usage())._asdict()
    )


def _by_modality(raw: Mapping[str, Any]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for key, pattern in _NAMES["modality_lists"].items():
        for entry in objects(raw.get(key)):
            name = str(entry.get("modality")).rpartition(".")[2].upper()
            if modality := _NAMES["modalities"].get(name):
                tokens = entry.get("tokenCount") or entry.get("token_count")
                counts[pattern.format(modality)] += _count(tokens)
    return dict(counts)


def _at(value: object, keys: list[str]) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(value: object) -> int:
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= _MAX_WORD:
        value = int(value)
    if not isinstance(value, int | float) or isinstance(value, bool):
        return 0
    return int(value) if 0 < value <= _MAX_COUNT else 0


def _word(value: object) -> str:
    """Spells a term as genai-prices does: Vertex's ON_DEMAND_FLEX is flex."""
    if not value or not isinstance(value, str) or len(value) > _MAX_WORD:
        return ""
    if not value.isascii() or not value.isprintable():
        return ""
    word = value.strip().lower().rpartition(".")[2]
    return word.removeprefix("service_tier_").removeprefix("on_demand_")
