"""Answers the gateway's routes ahead of all other middleware.

Model traffic has no use for sessions, cookies, redirects or a check of the Host header, and each
synchronous middleware would cost it a change of thread.
"""

import logging
from collections.abc import Awaitable, Callable

from django.http import HttpRequest, HttpResponseBase
from django.utils.decorators import async_only_middleware

from ctxdash.gateway.urls import gateway_route, protocol_of

Handler = Callable[[HttpRequest], Awaitable[HttpResponseBase]]


@async_only_middleware
def answer_gateway_routes(get_response: Handler) -> Handler:
    """Calls a gateway route's view directly, and passes any other request on.

    It must be first in MIDDLEWARE. Below a synchronous one, the view would run in a task of its
    own, and the relay would take that task's end for the client's hang-up.
    """
    logging.getLogger("django.request").addFilter(_is_not_about_gateway)
    logging.getLogger("uvicorn.error").addFilter(_is_not_about_websockets)

    async def middleware(request: HttpRequest) -> HttpResponseBase:
        route = gateway_route(request.path_info)
        if route is None:
            return await get_response(request)
        response: HttpResponseBase = await route.func(request, protocol_of(route, request.headers))
        return response

    return middleware


def _is_not_about_gateway(record: logging.LogRecord) -> bool:
    """Drops Django's line for each error status: an upstream's errors are no fault of this server."""
    request = getattr(record, "request", None)
    return not isinstance(request, HttpRequest) or gateway_route(request.path_info) is None


def _is_not_about_websockets(record: logging.LogRecord) -> bool:
    """Drops uvicorn's advice to install a WebSocket library. Codex tries one as it starts."""
    return not str(record.msg).startswith(("Unsupported upgrade", "No supported WebSocket"))
