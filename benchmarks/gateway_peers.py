"""The scripted upstream and the bare Django pass-through of gateway_latency.py."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import path

STREAMS = 200

_all_open = asyncio.Barrier(STREAMS)
_client = httpx2.AsyncClient()


async def upstream(scope: dict[str, Any], receive: Any, send: Any) -> None:
    """Streams the last message back twice. The model "together" waits midway for all streams."""
    if scope["type"] != "http":
        return
    body = b""
    part: dict[str, Any] = {"more_body": True}
    while part.get("more_body"):
        part = await receive()
        body += part["body"]
    request = json.loads(body)
    headers = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    for finish in (None, "stop"):
        delta = {"content": request["messages"][-1]["content"]}
        event = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        data = f"data: {json.dumps(event)}\n\n".encode()
        await send({"type": "http.response.body", "body": data, "more_body": True})
        if finish:
            break
        if request["model"] == "together":
            await _all_open.wait()
        else:
            await asyncio.sleep(0.005)
    await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


async def _forward(request: HttpRequest) -> StreamingHttpResponse:
    async def pieces() -> AsyncIterator[bytes]:
        url = os.environ["CTXDASH_UPSTREAM_URL"] + "/chat/completions"
        async with _client.stream("POST", url, content=request.body) as response:
            async for piece in response.aiter_raw():
                yield piece

    return StreamingHttpResponse(pieces(), content_type="text/event-stream")


urlpatterns = [path("v1/chat/completions", _forward)]


def pass_through() -> Any:
    """Makes a Django application with no middleware, which only forwards."""
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], MIDDLEWARE=[])
    return get_asgi_application()
