"""Finds what changes a call's price in a span's attributes, by the last part of their names."""

from functools import lru_cache
from typing import Any

from ctxdash.formats.price_modifiers import PriceDetails, details_of_request, known_details
from ctxdash.formats.spans.attributes import RawSpan

_NAMESPACES = ("ai.", "anthropic.", "gen_ai.", "llm.", "openai.", "usage.")
_ASKED_FOR = ("service_tier", "speed", "inference_geo")  # As a request's body names them.
_SERVED = {
    "service_tier": "service_tier",
    "traffic_type": "service_tier",
    "speed": "speed",
    "inference_geo": "region",
    "web_search_requests": "web_searches",
}


def details_in_attributes(raw: RawSpan) -> tuple[PriceDetails, PriceDetails]:
    """Gives the details of what was asked for, and of what was served."""
    asked: dict[str, Any] = {}
    served: dict[str, Any] = {}
    for name, value in raw.attributes.items():
        leaf = _leaf_of(name)
        if not leaf:
            continue
        if ".request." not in name:
            served[_SERVED[leaf]] = value
        elif leaf in _ASKED_FOR:
            asked[leaf] = value
    return details_of_request(asked), known_details(served)


@lru_cache(maxsize=4096)  # Every span repeats the same names.
def _leaf_of(name: str) -> str:
    """Gives the last part of a name that bears on the price. An app's own metadata never does."""
    leaf = name.rpartition(".")[2]
    if leaf in _SERVED and name.startswith(_NAMESPACES) and ".metadata." not in name:
        return leaf
    return ""
