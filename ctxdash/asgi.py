import asyncio
import gc
import json
import os
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxdash.settings")
_site = get_asgi_application()

from ctxdash.gateway.handler import ROUTES, GatewayHandler  # noqa: E402 - Django comes first
from ctxdash.gateway.log_queue import log_queue  # noqa: E402

_gateway = GatewayHandler()
gc.set_threshold(50_000)  # By default, a tenth of an ingest's time goes to collecting.


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
        return
    limit = (
        settings.LARGEST_UPLOAD
        if scope["path"] == "/uploads/"
        else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    )
    handle = _gateway.handle if scope["path"].rstrip("/") in ROUTES else _site
    stated = dict(scope["headers"]).get(b"content-length", b"0")
    try:
        if stated.isdigit() and int(stated[:20]) > limit:
            raise _TooLarge
        await handle(scope, _counting(receive, limit), send)
    except _TooLarge:
        message = f"The body is over the limit of {limit >> 20} MiB."
        body = json.dumps(
            {"detail": message, "error": {"message": message, "code": "request_too_large"}}
        )
        await send(
            {
                "type": "http.response.start",
                "status": 413,
                "headers": [(b"content-type", b"application/json")],
            }
        )
        await send({"type": "http.response.body", "body": body.encode()})


class _TooLarge(Exception):
    """Django would write the whole body to disk before looking at its size."""


def _counting(receive: Any, limit: int) -> Any:
    async def receive_within_limit() -> Any:
        nonlocal limit
        message = await receive()
        limit -= len(message.get("body", b""))
        if limit < 0:
            raise _TooLarge
        return message

    return receive_within_limit


async def _lifespan(receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await asyncio.to_thread(log_queue.flush)
    await send({"type": "lifespan.shutdown.complete"})
