"""The app's connection to ctxdash. Only background threads use it."""

import logging
import ssl
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import httpx2

logger = logging.getLogger("ctxdash.client")

_TIMEOUT_SECONDS = 15
_LARGEST_ANSWER = 1 << 20


class Answer(NamedTuple):
    status: int
    body: bytes


@dataclass(frozen=True)
class Server:
    url: str
    key: str = field(repr=False)

    def ask(self, method: str, path: str, **options: Any) -> Answer:
        """Makes one request of the API. It keeps no connection, which a fork would share."""
        headers = {"Authorization": f"Bearer {self.key}"}
        deadline = time.monotonic() + 2 * _TIMEOUT_SECONDS
        body = b""
        with (
            httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS, verify=_tls()) as http,
            http.stream(method, f"{self.url}/api/v1{path}", **options) as response,
        ):
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _LARGEST_ANSWER or time.monotonic() > deadline:
                    raise httpx2.ReadError("the answer doesn't end")
        return Answer(response.status_code, body)


@cache  # Loading the certificates takes longer than a request.
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
