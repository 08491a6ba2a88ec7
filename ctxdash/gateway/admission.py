"""All that happens before a request goes upstream, on a thread that keeps its connection."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import Error
from django.http import HttpRequest

from ctxdash.gateway.log_queue import log_queue
from ctxdash.gateway.recent_replies import recent_replies
from ctxdash.lib.db_text import MAX_LABEL, label, storable
from ctxdash.providers.client import Endpoint
from ctxdash.services.live.calls import ConversationRef, LiveCall
from ctxdash.services.live.key_config import Setup, setup_of_key
from ctxdash.services.upstreams import NoUpstream, endpoint_of
from ctxdash.store.models import Project

T = TypeVar("T")

_threads = ThreadPoolExecutor(8, "admission")


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclass
class Admitted:
    call: LiveCall
    endpoint: Endpoint
    body: bytes
    hides_usage: bool


async def on_a_thread(step: Callable[[HttpRequest], T], request: HttpRequest) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, step, request)


def authenticate(request: HttpRequest) -> Setup:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    try:
        setup = setup_of_key(secret.strip()) if scheme.lower() == "bearer" else None
    except Error:
        raise Refusal(503, "database_unavailable", "The key can't be checked now.") from None
    if setup is None:
        raise Refusal(401, "invalid_api_key", "Give a ctxdash API key: `ctxdash key create`.")
    return setup


def admit(request: HttpRequest) -> Admitted:
    setup = authenticate(request)
    body = _json_body(request)
    try:
        upstream = setup.upstreams.serving(str(body.get("model") or ""))
        endpoint = endpoint_of(upstream)
    except NoUpstream as error:
        raise Refusal(404, "no_upstream", str(error)) from None
    call = _described(setup.project, body, request)
    call.limit = setup.input_limit(str(body.get("model") or "")[:200])
    _trim(call)

    changes: dict[str, Any] = {}
    if call.trim and call.trim.result.messages != body["messages"]:
        changes["messages"] = call.trim.result.messages
    options = body.get("stream_options") or {}
    lacks_usage = isinstance(options, dict) and not options.get("include_usage")
    if body.get("stream") and lacks_usage and upstream.asks_for_usage:
        changes["stream_options"] = options | {"include_usage": True}
    sent = json.dumps(body | changes).encode() if changes else request.body
    return Admitted(call, endpoint, sent, "stream_options" in changes)


def _json_body(request: HttpRequest) -> dict[str, Any]:
    try:
        body = json.loads(request.body)
    except (ValueError, RecursionError):
        raise Refusal(
            400, "invalid_json", "The body is not valid JSON, or is compressed."
        ) from None
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
        raise Refusal(400, "invalid_request", "The body needs a list of messages.")
    return body


def _described(project: Project, body: dict[str, Any], request: HttpRequest) -> LiveCall:
    name, user, tags = (
        _header(request, n) for n in ("Conversation-Id", "Ctxdash-User", "Ctxdash-Tags")
    )
    user = user or storable(str(body.get("user") or body.get("safety_identifier") or ""))
    return LiveCall(
        project,
        body,
        ConversationRef(name) if name else None,
        user.strip()[:MAX_LABEL],
        [tag.strip() for tag in tags.split(",") if tag.strip()],
        skips_trimming=_is_set(request, "Ctxdash-Skip-Trim"),
        task_finished=_is_set(request, "Ctxdash-Task-Finished"),
    )


def _header(request: HttpRequest, name: str) -> str:
    value = request.META.get(f"HTTP_X_{name.upper().replace('-', '_')}", "")
    try:
        return label(value.encode("latin-1").decode(errors="replace"))
    except ValueError as error:
        raise Refusal(400, "invalid_header", f"X-{name}: {error}.") from None


def _is_set(request: HttpRequest, name: str) -> bool:
    value = _header(request, name).lower()
    if value not in ("", "0", "false", "no", "1", "true", "yes"):
        raise Refusal(400, "invalid_header", f"X-{name} must be true or false.")
    return value in ("1", "true", "yes")


def _trim(call: LiveCall) -> None:
    try:
        history = call.read()
        call.thread = call.thread or recent_replies.take(call) or call.find_thread()
        log_queue.wait_for_state(call)
        call.apply_policy(history, call.thread.name)
    except Exception as error:
        call.give_up_trimming(error)
