"""The gateway's views. Each is given the protocol of its route."""

import time
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponseBase, JsonResponse

from ctxdash.gateway.admission import admit, authenticate, run_in_thread
from ctxdash.gateway.model_list import models_of
from ctxdash.gateway.protocols.protocol import Protocol
from ctxdash.gateway.refusal import Refusal
from ctxdash.gateway.relay import Relay
from ctxdash.services.live.faults import log_error
from ctxdash.store.outages import RETRY_SOON

View = Callable[[HttpRequest, Protocol], Coroutine[Any, Any, HttpResponseBase]]


def json_errors(view: View) -> View:
    """Makes a view answer every failure in its protocol's JSON, so that clients can read it."""

    @wraps(view)
    async def guarded_view(request: HttpRequest, protocol: Protocol) -> HttpResponseBase:
        try:
            return await view(request, protocol)
        except Refusal as error:
            refusal = error
        except Exception as error:
            refusal = Refusal(500, "gateway_error", f"The gateway failed: {log_error(error)}.")
        headers = RETRY_SOON if refusal.status == 503 else None
        return JsonResponse(protocol.error_body(refusal), status=refusal.status, headers=headers)

    return guarded_view


@json_errors
async def forward_call(request: HttpRequest, protocol: Protocol) -> HttpResponseBase:
    """Trims a call, sends it upstream, and answers with what comes back."""
    started = time.monotonic()
    _require_method(request, "POST")
    admitted = await run_in_thread(admit, request, protocol)
    return await Relay(protocol, admitted, started).respond(request.headers)


@json_errors
async def list_models(request: HttpRequest, protocol: Protocol) -> HttpResponseBase:
    _require_method(request, "GET")
    config = await run_in_thread(authenticate, request)
    models = await models_of(config.upstreams.all, protocol)
    return JsonResponse({"object": "list", "data": models})


def _require_method(request: HttpRequest, method: str) -> None:
    if request.method != method:
        raise Refusal(405, "method_not_allowed", f"Use {method}.")
