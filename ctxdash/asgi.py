"""The ASGI application: Django's, with a limit on bodies, and the gateway's log flushed at exit."""

import asyncio
import gc
import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext
from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxdash.settings")
_django = get_asgi_application()

# These import models, so Django must be set up first.
from ctxdash.gateway.log_queue import log_queue  # noqa: E402
from ctxdash.gateway.refusal import Refusal, no_websockets, too_large  # noqa: E402
from ctxdash.gateway.urls import gateway_route, protocol_of  # noqa: E402

gc.set_threshold(50_000)  # By default, a tenth of an ingest's time goes to collecting.

# Django starts a thread for each request's synchronous code, and keeps it until the response ends.
# For a gateway call that code is only the request signals, so all of them share this thread.
_gateway_signals = ThreadPoolExecutor(max_workers=1, thread_name_prefix="signals")


class _BodyTooLarge(Exception):
    """Stops the reading of a body. Django would write it all to disk before looking at its size."""


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "lifespan":
        await _run_lifespan(receive, send)
        return
    if scope["type"] == "websocket":
        await _refuse_websocket(scope, receive, send)
        return
    limit = _body_limit(scope["path"])
    try:
        _check_content_length(scope, limit)
        await _call_django(scope, _limited(receive, limit), send)
    except _BodyTooLarge:
        await _send_refusal(scope, send, too_large(limit))


async def _call_django(scope: Any, receive: Any, send: Any) -> None:
    if gateway_route(scope["path"]):
        async with ThreadSensitiveContext(executor=_gateway_signals):
            await _django(scope, receive, send)
    else:
        await _django(scope, receive, send)


def _body_limit(path: str) -> int:
    if path == "/uploads/":
        return settings.LARGEST_UPLOAD
    return settings.DATA_UPLOAD_MAX_MEMORY_SIZE


def _check_content_length(scope: Any, limit: int) -> None:
    stated = dict(scope["headers"]).get(b"content-length", b"0")
    if stated.isdigit() and int(stated[:20]) > limit:  # int() refuses thousands of digits.
        raise _BodyTooLarge


def _limited(receive: Any, limit: int) -> Any:
    """Wraps `receive` so that it raises once the body has passed the limit."""
    received = 0

    async def receive_within_limit() -> Any:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise _BodyTooLarge
        return message

    return receive_within_limit


async def _refuse_websocket(scope: Any, receive: Any, send: Any) -> None:
    """Answers a server that has WebSockets on. `ctxdash serve` hands them over as HTTP requests."""
    await receive()
    if "websocket.http.response" in scope.get("extensions", {}):
        await _send_refusal(scope, send, no_websockets(), kind="websocket.http.response")
    else:
        await send({"type": "websocket.close"})


async def _send_refusal(
    scope: Any, send: Any, refusal: Refusal, kind: str = "http.response"
) -> None:
    """Answers in JSON that clients of both the API and the route's protocol can read."""
    body = {"detail": refusal.message, "error": {"message": refusal.message, "code": refusal.code}}
    if route := gateway_route(scope["path"]):
        header_names = {name.decode("latin-1") for name, _value in scope["headers"]}
        body |= protocol_of(route, header_names).error_body(refusal)
    headers = [(b"content-type", b"application/json")]
    await send({"type": f"{kind}.start", "status": refusal.status, "headers": headers})
    await send({"type": f"{kind}.body", "body": json.dumps(body).encode()})


async def _run_lifespan(receive: Any, send: Any) -> None:
    """Waits for the server to stop, and then for the calls that are still to be logged."""
    await receive()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await asyncio.to_thread(log_queue.flush)
    await send({"type": "lifespan.shutdown.complete"})
