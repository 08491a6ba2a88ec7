"""Gathers the models of a project's upstreams, for `GET /v1/models`."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

import httpx2
from django.http import HttpRequest

from ctxdash.formats.fields import mapping, objects
from ctxdash.gateway.protocols.protocol import Protocol
from ctxdash.gateway.refusal import Refusal
from ctxdash.gateway.upstream import Forwarded, forwarded_from, open_response
from ctxdash.providers.apis import Api
from ctxdash.services.upstreams import NoUpstream, Upstreams, endpoint_of
from ctxdash.store.models import Upstream

_TIMEOUT_SECONDS = 15
_UNKNOWN_DATE = "1970-01-01T00:00:00Z"

Listing = tuple[Upstream, Mapping[str, Any]]  # An upstream, and its answer.


async def model_list(
    request: HttpRequest, upstreams: Upstreams, protocol: Protocol
) -> dict[str, Any]:
    """Gives the models that this client can call, in the shape that it reads. Raises a Refusal."""
    headers = forwarded_from(request, protocol).headers
    if protocol.api == Api.MESSAGES:
        every_page = Forwarded(headers, [("limit", "1000")])
        listings = await _fetch_all(upstreams.speaking(Api.MESSAGES), protocol, every_page)
        return _as_anthropic_page(_served(listings, "data", "id"))
    codex_version = request.GET.get("client_version")
    query = [("client_version", codex_version)] if codex_version else []
    speaking = [upstream for upstream in upstreams.all if upstream.apis != {Api.MESSAGES}]
    listings = await _fetch_all(speaking, protocol, Forwarded(headers, query))
    body = {"object": "list", "data": _served(listings, "data", "id")}
    if (
        codex_version
    ):  # Codex reads only a catalogue of its own kind, which adds to its built-in one.
        body["models"] = _served(listings, "models", "slug")
    return body


def _as_anthropic_page(models: list[dict[str, Any]]) -> dict[str, Any]:
    """Gives one page of them all, with the fields that Anthropic's imitators leave out."""
    data = [
        {"type": "model", "display_name": model["id"], "created_at": _UNKNOWN_DATE} | model
        for model in models
    ]
    return {
        "object": "list",
        "data": data,
        "has_more": False,
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
    }


def _served(listings: list[Listing], field: str, id_field: str) -> list[dict[str, Any]]:
    """Keeps the listed models that their upstreams are set to serve, each once."""
    by_id = {}
    for upstream, body in reversed(listings):  # So that the one which would serve a model wins.
        for model in objects(body.get(field)):
            if isinstance(model.get(id_field), str) and upstream.serves(model[id_field]):
                by_id[model[id_field]] = model
    return list(by_id.values())


async def _fetch_all(
    upstreams: list[Upstream], protocol: Protocol, forwarded: Forwarded
) -> list[Listing]:
    """Asks every upstream, and gives those that answer. If none does, raises the first's error."""
    if not upstreams:
        message = "Add an upstream for this API in the admin, or set CTXDASH_UPSTREAM_URL."
        raise Refusal(404, "no_upstream", message)
    fetches = [_fetch(upstream, protocol, forwarded) for upstream in upstreams]
    answers = await asyncio.gather(*fetches, return_exceptions=True)
    errors = [answer for answer in answers if isinstance(answer, BaseException)]
    if len(errors) == len(answers):
        raise errors[0]
    return [answer for answer in answers if not isinstance(answer, BaseException)]


async def _fetch(upstream: Upstream, protocol: Protocol, forwarded: Forwarded) -> Listing:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            response = await open_response(endpoint_of(upstream), protocol, "models", forwarded)
            async with aclosing(response):
                await response.aread()
        if not response.is_success:
            message = f"The upstream {upstream.name!r} answered {response.status_code}."
            raise Refusal(response.status_code, "upstream_error", message)
        return upstream, mapping(response.json())
    except NoUpstream as error:
        raise Refusal(404, "no_upstream", str(error)) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError):
        message = f"The upstream {upstream.name!r} gave no list of models."
        raise Refusal(502, "upstream_unreachable", message) from None
