"""The HTTP client, and which headers cross the gateway in each direction."""

import asyncio
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import httpx2

from ctxdash.gateway.protocols.protocol import Protocol
from ctxdash.providers.client import Endpoint

_TIMEOUT = httpx2.Timeout(600, connect=10)
_SENT_ON = ("anthropic-beta", "openai-beta", "http-referer", "x-title", "idempotency-key")
_NOT_PASSED_BACK = {
    "alt-svc", "connection", "content-encoding", "content-length", "date", "keep-alive",
    "location", "proxy-authenticate", "server", "set-cookie", "strict-transport-security",
    "trailer", "transfer-encoding", "upgrade",
}  # fmt: skip

_clients: WeakKeyDictionary[asyncio.AbstractEventLoop, httpx2.AsyncClient] = WeakKeyDictionary()
_closing_tasks: set[asyncio.Task[None]] = set()  # The event loop holds its tasks only weakly.


async def open_response(
    endpoint: Endpoint,
    protocol: Protocol,
    path: str,
    app_headers: Mapping[str, str],
    body: bytes | None = None,
) -> httpx2.Response:
    """Sends a request once: a POST if it has a body. The caller reads and closes the response."""
    headers = {"user-agent": "ctxdash"}
    for name in _SENT_ON:
        value = app_headers.get(name)
        if value is not None and value.isascii():
            headers[name] = value
    headers["content-type"] = "application/json"
    if endpoint.key:
        headers |= protocol.auth_headers(endpoint.key)
    # Not built by the client, which would add the cookies of other people's calls.
    request = httpx2.Request(
        method="GET" if body is None else "POST",
        url=endpoint.url_of(path),
        headers=headers,
        content=body,
        extensions={"timeout": _TIMEOUT.as_dict()},
    )
    return await _client().send(request, stream=True)


def close_in_background(response: httpx2.Response) -> None:
    task = asyncio.create_task(response.aclose())
    _closing_tasks.add(task)
    task.add_done_callback(_closing_tasks.discard)


def headers_to_pass_back(response: httpx2.Response, endpoint: Endpoint) -> dict[str, str]:
    """Gives the upstream's headers that the app may see, with the upstream's key masked."""
    return {
        name: endpoint.masked(value.encode()).decode()
        for name, value in response.headers.items()
        if name not in _NOT_PASSED_BACK
    }


def _client() -> httpx2.AsyncClient:
    """Gives the running event loop's client, whose connections all of its calls share."""
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=50)
        _clients[loop] = httpx2.AsyncClient(limits=limits)
    return _clients[loop]
