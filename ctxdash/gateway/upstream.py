"""The HTTP client, and which headers cross the gateway in each direction."""

import asyncio
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import httpx2

from ctxdash.providers.client import Endpoint

_TIMEOUT = httpx2.Timeout(600, connect=10)
_SENT_ON = ("anthropic-beta", "openai-beta", "http-referer", "x-title", "idempotency-key")
_NOT_PASSED_BACK = {
    "alt-svc", "connection", "content-encoding", "content-length", "date", "keep-alive",
    "location", "proxy-authenticate", "server", "set-cookie", "strict-transport-security",
    "trailer", "transfer-encoding", "upgrade",
}  # fmt: skip

_clients: WeakKeyDictionary[asyncio.AbstractEventLoop, httpx2.AsyncClient] = WeakKeyDictionary()


async def open_response(
    endpoint: Endpoint, path: str, headers: Mapping[str, str], body: bytes | None = None
) -> httpx2.Response:
    """One try. The caller reads the body and closes it."""
    sent = {name: headers[name] for name in _SENT_ON if headers.get(name, "\xff").isascii()}
    sent["content-type"] = "application/json"
    if endpoint.key:
        sent["authorization"] = f"Bearer {endpoint.key}"
    method, client = "GET" if body is None else "POST", _client()
    # Not built by the client, which would add the cookies of other people's calls.
    request = httpx2.Request(
        method, endpoint.url_of(path), headers={"user-agent": "ctxdash", **sent}, content=body,
        extensions={"timeout": _TIMEOUT.as_dict()},
    )  # fmt: skip
    return await client.send(request, stream=True)


def passed_back(response: httpx2.Response, endpoint: Endpoint) -> dict[str, str]:
    return {
        name: endpoint.masked(value.encode()).decode()
        for name, value in response.headers.items()
        if name not in _NOT_PASSED_BACK
    }


def _client() -> httpx2.AsyncClient:
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=50)
        _clients[loop] = httpx2.AsyncClient(limits=limits)
    return _clients[loop]
