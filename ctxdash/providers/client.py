"""Our own calls to a model, at any OpenAI-compatible endpoint."""

import re
import time
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from ctxdash.lib.json_depth import parse_json
from ctxdash.providers.apis import Api

_SHORTEST_SECRET = 8  # Characters. A shorter value may be an ordinary word.
_ERROR_CODE = re.compile(r"[a-z_]{1,60}")
_ADVICE = {
    401: "the key was refused",
    403: "the key was refused",
    404: "no such model or address",
    429: "rate limit or quota reached",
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


class Answer(NamedTuple):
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


def ask(
    endpoint: Endpoint, request: dict[str, Any], max_tokens: int, timeout_seconds: float
) -> Answer:
    """Requests a chat completion, without retrying a failure. Raises CallFailed."""
    import openai  # Takes a second to import, and most runs never need it.

    create = _client(endpoint, timeout_seconds).chat.completions.with_raw_response.create
    start = time.monotonic()
    try:
        try:
            response = create(**request, max_tokens=max_tokens)
        except openai.BadRequestError as error:
            if "max_completion_tokens" not in error.message:
                raise
            # OpenAI's reasoning models take only this name, which other servers ignore.
            start = time.monotonic()
            response = create(**request, max_completion_tokens=max_tokens)
        body = parse_json(response.content)
    except openai.APIStatusError as error:
        raise _http_failure(error.status_code, error.code, error.response.headers) from None
    except openai.APITimeoutError:
        reason = f"no answer in {timeout_seconds:g} seconds (CTXDASH_MODEL_TIMEOUT)"
        raise CallFailed(reason) from None
    except openai.APIConnectionError:
        raise CallFailed("the endpoint can't be reached") from None
    except ValueError:
        body = None
    if not isinstance(body, dict) or not (body.get("choices") or body.get("usage")):
        raise CallFailed("the endpoint's answer is not a chat completion")
    return Answer(body, round(1000 * (time.monotonic() - start)))


def _http_failure(status: int, code: object, headers: Any) -> CallFailed:
    code = code if isinstance(code, str) and _ERROR_CODE.fullmatch(code) else ""
    reason = f"HTTP {status}"
    if detail := code or _ADVICE.get(status):
        reason += f" ({detail})"
    wait = headers.get("retry-after", "")
    seconds = float(wait) if re.fullmatch(r"\d{1,6}(\.\d+)?", wait) else 0
    return CallFailed(reason, status=status, code=code, retry_after=seconds)


@lru_cache(maxsize=8)
def _client(endpoint: Endpoint, timeout_seconds: float) -> Any:
    from openai import OpenAI

    base, _mark, query = endpoint.url.partition("?")
    return OpenAI(
        base_url=base,
        default_query=dict(parse_qsl(query)),
        api_key=endpoint.key or "none",
        timeout=timeout_seconds,
        max_retries=0,
    )
