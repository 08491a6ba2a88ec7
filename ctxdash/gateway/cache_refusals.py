"""Remembers for a while which upstreams refused the cache fields that a policy added."""

import time

from ctxdash.providers.client import Endpoint

_REMEMBERED_SECONDS = 3600
_refused_until: dict[tuple[str, str], float] = {}


def note_refusal(endpoint: Endpoint, model: str) -> None:
    _refused_until[endpoint.url, model] = time.monotonic() + _REMEMBERED_SECONDS


def lately_refused(endpoint: Endpoint, model: str) -> bool:
    return time.monotonic() < _refused_until.get((endpoint.url, model), 0)
