"""Gathers the models of a project's upstreams, for `GET /v1/models`."""

import asyncio
from contextlib import aclosing
from typing import Any

import httpx2

from ctxdash.formats.fields import mapping, objects
from ctxdash.gateway.protocols.protocol import Protocol
from ctxdash.gateway.refusal import Refusal
from ctxdash.gateway.upstream import open_response
from ctxdash.services.upstreams import NoUpstream, endpoint_of
from ctxdash.store.models import Upstream

_TIMEOUT_SECONDS = 15


async def models_of(upstreams: list[Upstream], protocol: Protocol) -> list[dict[str, Any]]:
    """Lists the models of every upstream that answers. If none does, raises the first's error."""
    if not upstreams:
        message = "Add an upstream in the admin, or set CTXDASH_UPSTREAM_URL."
        raise Refusal(404, "no_upstream", message)
    fetches = [_fetch_models(upstream, protocol) for upstream in upstreams]
    answers = await asyncio.gather(*fetches, return_exceptions=True)
    errors = [answer for answer in answers if isinstance(answer, BaseException)]
    if len(errors) == len(answers):
        raise errors[0]
    by_id = {}
    for answer in reversed(answers):  # So that the upstream which would serve a model wins.
        if isinstance(answer, list):
            by_id.update({model["id"]: model for model in answer})
    return list(by_id.values())


async def _fetch_models(upstream: Upstream, protocol: Protocol) -> list[dict[str, Any]]:
    """Asks an upstream for its models, and keeps those that it is set to serve."""
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            response = await open_response(endpoint_of(upstream), protocol, "models", {})
            async with aclosing(response):
                await response.aread()
        if not response.is_success:
            message = f"The upstream {upstream.name!r} answered {response.status_code}."
            raise Refusal(response.status_code, "upstream_error", message)
        models = objects(mapping(response.json()).get("data"))
    except NoUpstream as error:
        raise Refusal(404, "no_upstream", str(error)) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError):
        message = f"The upstream {upstream.name!r} gave no list of models."
        raise Refusal(502, "upstream_unreachable", message) from None
    return [
        model
        for model in models
        if isinstance(model.get("id"), str) and upstream.serves(model["id"])
    ]
