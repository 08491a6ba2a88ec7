import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

import httpx2
from django.http import HttpRequest, HttpResponseBase, JsonResponse

from ctxdash.formats.fields import mapping, objects
from ctxdash.gateway.admission import Refusal, admit, authenticate, on_a_thread
from ctxdash.gateway.relay import Relay
from ctxdash.gateway.upstream import open_response
from ctxdash.services.live.faults import cause_of_fault
from ctxdash.services.upstreams import NoUpstream, endpoint_of
from ctxdash.store.models import Upstream
from ctxdash.store.outages import RETRY_SOON

_LISTING_SECONDS = 15


async def guarded(
    view: Callable[[HttpRequest], Awaitable[HttpResponseBase]], request: HttpRequest
) -> HttpResponseBase:
    """Errors take OpenAI's shape, so that its clients can read them."""
    try:
        return await view(request)
    except Refusal as error:
        refusal = error
    except Exception as error:
        refusal = Refusal(500, "gateway_error", f"The gateway failed: {cause_of_fault(error)}.")
    body = {"message": str(refusal), "type": "ctxdash_error", "param": None, "code": refusal.code}
    headers = RETRY_SOON if refusal.status == 503 else None
    return JsonResponse({"error": body}, status=refusal.status, headers=headers)


async def chat_completions(request: HttpRequest) -> HttpResponseBase:
    started = time.monotonic()
    _allow(request, "POST")
    return await Relay(await on_a_thread(admit, request), started).respond(request.headers)


async def models(request: HttpRequest) -> HttpResponseBase:
    """Those of every upstream that answers."""
    _allow(request, "GET")
    upstreams = (await on_a_thread(authenticate, request)).upstreams
    if not upstreams.all:
        raise Refusal(
            404, "no_upstream", "Add an upstream in the admin, or set CTXDASH_UPSTREAM_URL."
        )
    lists = await asyncio.gather(*map(_models_of, upstreams.all), return_exceptions=True)
    if all(isinstance(each, BaseException) for each in lists):
        raise next(each for each in lists if isinstance(each, BaseException))
    found = (model for each in reversed(lists) if isinstance(each, list) for model in each)
    return JsonResponse({"object": "list", "data": list({m["id"]: m for m in found}.values())})


async def _models_of(upstream: Upstream) -> list[dict[str, Any]]:
    try:
        async with asyncio.timeout(_LISTING_SECONDS):
            response = await open_response(endpoint_of(upstream), "models", {})
            async with aclosing(response):
                await response.aread()
        if not response.is_success:
            message = f"The upstream {upstream.name!r} answered {response.status_code}."
            raise Refusal(response.status_code, "upstream_error", message)
        listed = objects(mapping(response.json()).get("data"))
    except NoUpstream as error:
        raise Refusal(404, "no_upstream", str(error)) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError):
        message = f"The upstream {upstream.name!r} gave no list of models."
        raise Refusal(502, "upstream_unreachable", message) from None
    return [m for m in listed if isinstance(m.get("id"), str) and upstream.serves(m["id"])]


def _allow(request: HttpRequest, method: str) -> None:
    if request.method != method:
        raise Refusal(405, "method_not_allowed", f"Use {method}.")
