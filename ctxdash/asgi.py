import asyncio
import os
from typing import Any

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxdash.settings")
_site = get_asgi_application()

from ctxdash.gateway.handler import ROUTES, GatewayHandler  # noqa: E402 - Django comes first
from ctxdash.gateway.logbook import logbook  # noqa: E402

_gateway = GatewayHandler()


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif scope["path"].rstrip("/") in ROUTES:
        await _gateway.handle(scope, receive, send)
    else:
        await _site(scope, receive, send)


async def _lifespan(receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await asyncio.to_thread(logbook.flush)
    await send({"type": "lifespan.shutdown.complete"})
