"""Reads an app's HTTP request: its key, its headers and its body."""

import gzip
import io
import json
import zlib
from typing import Any

import zstandard
from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.db import Error
from django.http import HttpRequest

from ctxdash.gateway.refusal import Refusal, too_large
from ctxdash.services.live.key_config import KeyConfig, config_of_key


def authenticate(request: HttpRequest) -> KeyConfig:
    """Gives the config of the request's API key. Raises a Refusal."""
    for secret in keys_of(request):
        try:
            config = config_of_key(secret)
        except Error:
            raise Refusal(503, "database_unavailable", "The key can't be checked now.") from None
        if config:
            return config
    raise Refusal(401, "invalid_api_key", "Give a ctxdash API key: `ctxdash key create`.")


def keys_of(request: HttpRequest) -> list[str]:
    """Lists the keys that the request gives. A client may send a provider's beside ours."""
    scheme, _, bearer = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    keys = [request.META.get("HTTP_X_API_KEY", "").strip()]
    if scheme.lower() == "bearer":
        keys.insert(0, bearer.strip())
    ours_first = sorted(dict.fromkeys(keys), key=lambda key: not key.startswith("ctx_"))
    return [key for key in ours_first if key]


def headers_of(request: HttpRequest) -> dict[str, str]:
    """Gives the headers by their lower-case names."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    if isinstance(request, ASGIRequest):
        for name, value in request.scope["headers"]:
            if name == b"session_id":  # Older Codex's. Django drops names with an underscore.
                headers["session_id"] = value.decode("latin-1")
    return headers


def read_json(request: HttpRequest) -> tuple[bytes, Any]:
    """Gives the body, inflated if it came compressed, and its JSON. Raises a Refusal."""
    body = _inflated(request)
    try:
        return body, json.loads(body)
    except (ValueError, RecursionError):
        raise Refusal(400, "invalid_json", "The body is not valid JSON.") from None


def _inflated(request: HttpRequest) -> bytes:
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").strip().lower()
    if encoding in ("", "identity"):
        return request.body
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    compressed = io.BytesIO(request.body)
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=compressed).read(limit + 1)
        elif encoding == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(compressed, read_across_frames=True)
            body = reader.read(limit + 1)
        else:
            message = "Send the body as it is, or with gzip or zstd."
            raise Refusal(415, "unsupported_encoding", message)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise Refusal(400, "invalid_json", f"The body is not valid {encoding}.") from None
    if len(body) > limit:
        raise too_large(limit)
    return body
