"""Our own calls to a model, in Chat Completions, Anthropic's Messages or Responses."""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import httpx2

from ctxdash.lib.i18n import gettext_noop
from ctxdash.lib.json_depth import parse_json
from ctxdash.providers.apis import Api
from ctxdash.providers.request_bodies import request_body

_SHORTEST_SECRET = 8  # Characters. A shorter value may be an ordinary word.
_ERROR_CODE = re.compile(r"[a-z_]{1,60}")
_ADVICE = {
    401: gettext_noop("the key was refused"),
    403: gettext_noop("the key was refused"),
    404: gettext_noop("no such model or address"),
    429: gettext_noop("rate limit or quota reached"),
    529: gettext_noop("the provider is overloaded"),
}
_CODES_BY_WORDING = {  # Anthropic's errors have no codes.
    b"prompt is too long": "context_length_exceeded",
    b"credit balance is too low": "insufficient_quota",
}
_PATHS = {Api.CHAT: "chat/completions", Api.MESSAGES: "messages", Api.RESPONSES: "responses"}
_REPLY_FIELDS = {Api.CHAT: "choices", Api.MESSAGES: "content", Api.RESPONSES: "output"}
_REPLY_NAMES = {
    Api.CHAT: gettext_noop("a chat completion"),
    Api.MESSAGES: gettext_noop("a message"),
    Api.RESPONSES: gettext_noop("a response"),
}


def is_anthropics(url: str) -> bool:
    """Tells whether the address is Anthropic's own."""
    return re.match(r"https://api\.anthropic\.com(:443)?(/|$)", url, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)  # It can hold a key too.
    key: str = field(default="", repr=False)

    def url_of(self, path: str, api: Api = Api.CHAT) -> str:
        """Gives the address of a route, such as "chat/completions", "messages" or "models".

        OpenAI's base URLs end in the version. Anthropic's don't, though people add it.
        """
        base, mark, query = self.url.partition("?")
        base = base.rstrip("/")
        if (api == Api.MESSAGES or is_anthropics(base)) and not base.endswith("/v1"):
            base += "/v1"
        return f"{base}/{path}{mark}{query}"

    def masked(self, data: bytes) -> bytes:
        """Hides the key and the URL's query values, which providers quote in their errors."""
        query = dict(parse_qsl(self.url.partition("?")[2]))
        for secret in (self.key, *query.values()):
            if len(secret) >= _SHORTEST_SECRET:
                data = data.replace(secret.encode(), b"[key]")
        return data


class Route(NamedTuple):
    """Where our own calls to a model go."""

    endpoint: Endpoint
    apis: tuple[Api, ...]  # The next is tried if the endpoint answers 404 to one.


class Answer(NamedTuple):
    request: dict[str, Any]  # As it was sent.
    body: dict[str, Any]
    latency_ms: int


class CallFailed(Exception):
    """A call gave no answer.

    The message never quotes the provider's, which can hold a key or the prompt.
    """

    def __init__(
        self, reason: str, status: int = 0, code: str = "", retry_after: float = 0
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.code = code
        self.retry_after = retry_after

    @property
    def may_pass(self) -> bool:
        """Whether waiting may help, and the call wasn't billed."""
        return self.status in (429, 502, 503, 529) and self.code != "insufficient_quota"


def ask(route: Route, request: dict[str, Any], max_tokens: int, timeout_seconds: float) -> Answer:
    """Sends a request of Chat's form in the route's API, without retrying. Raises CallFailed."""
    for api in route.apis:
        body = request_body(api, request, max_tokens)
        response = _send(route.endpoint, api, _PATHS[api], body, timeout_seconds)
        if response.status_code != 404:
            break
    if api == Api.CHAT and response.status_code == 400 and "max_completion_tokens" in response.text:
        # OpenAI's reasoning models take only this name, which other servers ignore.
        body["max_completion_tokens"] = body.pop("max_tokens")
        response = _send(route.endpoint, api, _PATHS[api], body, timeout_seconds)
    if not response.is_success:
        raise _http_failure(response)
    answer = _json_object(response)
    if not (answer.get(_REPLY_FIELDS[api]) or answer.get("usage")):
        raise CallFailed(
            gettext_noop("the endpoint's answer is not %(expected)s")
            % {"expected": _REPLY_NAMES[api]}
        )
    return Answer(body, answer, round(1000 * response.elapsed.total_seconds()))


def list_models(endpoint: Endpoint, api: Api, timeout_seconds: float) -> list[str]:
    """Gives the names of the endpoint's models; none if it has no list. Raises CallFailed."""
    rows = _json_object(_send(endpoint, api, "models", None, timeout_seconds)).get("data")
    if not isinstance(rows, list):
        return []
    return [row["id"] for row in rows if isinstance(row, dict) and isinstance(row.get("id"), str)]


def _send(
    endpoint: Endpoint, api: Api, path: str, body: dict[str, Any] | None, timeout_seconds: float
) -> httpx2.Response:
    try:
        # Not built by the client, which would add the cookies of other projects' calls.
        request = httpx2.Request(
            "POST" if body else "GET",
            endpoint.url_of(path, api),
            headers=_headers(endpoint, api),
            content=json.dumps(body).encode() if body else None,
            extensions={"timeout": httpx2.Timeout(timeout_seconds).as_dict()},
        )
        # A redirect to another host would lose Authorization, but carry x-api-key along.
        return _client().send(request, follow_redirects=api != Api.MESSAGES)
    except httpx2.TimeoutException:
        reason = gettext_noop("no answer in %(seconds)s seconds (CTXDASH_MODEL_TIMEOUT)") % {
            "seconds": f"{timeout_seconds:g}"
        }
        raise CallFailed(reason) from None
    except (httpx2.HTTPError, httpx2.InvalidURL):
        raise CallFailed(gettext_noop("the endpoint can't be reached")) from None


def _headers(endpoint: Endpoint, api: Api) -> dict[str, str]:
    headers = {"content-type": "application/json", "user-agent": "ctxdash"}
    if endpoint.key:
        headers["authorization"] = f"Bearer {endpoint.key}"
    if api == Api.MESSAGES:
        headers["anthropic-version"] = "2023-06-01"
        if endpoint.key:  # Servers that imitate Anthropic read one or the other.
            headers["x-api-key"] = endpoint.key
    return headers


def _json_object(response: httpx2.Response) -> dict[str, Any]:
    try:
        value = parse_json(response.content)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _http_failure(response: httpx2.Response) -> CallFailed:
    status = response.status_code
    code = _error_code(response)
    reason = f"HTTP {status}"
    if detail := code or _ADVICE.get(status):
        reason = gettext_noop("HTTP %(status)s (%(detail)s)") % {"status": status, "detail": detail}
    wait = response.headers.get("retry-after", "")
    seconds = float(wait) if re.fullmatch(r"\d{1,6}(\.\d+)?", wait) else 0
    return CallFailed(reason, status=status, code=code, retry_after=seconds)


def _error_code(response: httpx2.Response) -> str:
    body = _json_object(response)
    error = body.get("error", body)
    code = error.get("code") if isinstance(error, dict) else None
    if isinstance(code, str) and _ERROR_CODE.fullmatch(code):
        return code
    return next(
        (code for words, code in _CODES_BY_WORDING.items() if words in response.content), ""
    )


@cache
def _client() -> httpx2.Client:
    return httpx2.Client()
