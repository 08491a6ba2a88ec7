"""All that happens before a request goes upstream: its key, its upstream and its trimming."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar, TypeVarTuple

from django.db import Error
from django.http import HttpRequest

from ctxdash.gateway.cache_refusals import lately_refused
from ctxdash.gateway.log_queue import log_queue
from ctxdash.gateway.own_headers import read_flag, read_header
from ctxdash.gateway.protocols.protocol import Protocol
from ctxdash.gateway.recent_replies import recent_replies
from ctxdash.gateway.refusal import Refusal
from ctxdash.lib.db_text import MAX_LABEL, storable
from ctxdash.providers.client import Endpoint
from ctxdash.services.live.calls import MAX_MODEL_NAME, ConversationRef, LiveCall
from ctxdash.services.live.key_config import KeyConfig, config_of_key
from ctxdash.services.live.request import LiveRequest
from ctxdash.services.upstreams import NoUpstream, endpoint_of
from ctxdash.trim import strategies

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="admission")


@dataclass
class Admitted:
    """A call that is ready to go upstream."""

    call: LiveCall
    endpoint: Endpoint
    protocol: Protocol
    received: bytes  # The app's body.
    parsed: dict[str, Any]
    usage_fields: dict[str, Any]  # That ask for a stream's usage, where the app didn't.

    def __post_init__(self) -> None:
        self.body = self._written()

    @property
    def hides_usage(self) -> bool:
        return bool(self.usage_fields)

    @property
    def has_cache_fields(self) -> bool:
        return bool(self.call.trim and self.call.trim.adds_cache_fields)

    def withdraw_cache_fields(self) -> None:
        """Writes `body` again, without what the policy's `cache` added."""
        if self.call.trim:
            self.call.trim.withdraw_cache_fields()
        self.body = self._written()

    def _written(self) -> bytes:
        trim = self.call.trim
        trimmed_fields = self.protocol.trimmed_fields(self.parsed, trim.result) if trim else {}
        changes = trimmed_fields | self.usage_fields
        return json.dumps(self.parsed | changes).encode() if changes else self.received


async def run_in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Runs blocking code on a thread that keeps its database connection between requests."""
    return await asyncio.get_running_loop().run_in_executor(_threads, function, *arguments)


def authenticate(request: HttpRequest) -> KeyConfig:
    """Gives the config of the request's API key. Raises a Refusal."""
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    try:
        config = config_of_key(secret.strip()) if scheme.lower() == "bearer" else None
    except Error:
        raise Refusal(503, "database_unavailable", "The key can't be checked now.") from None
    if config is None:
        raise Refusal(401, "invalid_api_key", "Give a ctxdash API key: `ctxdash key create`.")
    return config


def admit(request: HttpRequest, protocol: Protocol) -> Admitted:
    """Checks a request, trims it, and writes the body to send upstream. Raises a Refusal."""
    config = authenticate(request)
    body = _parse_body(request)
    live_request = protocol.read_request(body)
    try:
        upstream = config.upstreams.serving(live_request.model)
        endpoint = endpoint_of(upstream)
    except NoUpstream as error:
        raise Refusal(404, "no_upstream", str(error)) from None
    call = _new_call(request, live_request, config)
    model = live_request.model[:MAX_MODEL_NAME]
    active = call.project.active
    adds_cache_fields = active.cache != "off" and upstream.can_be_sent_cache_fields(
        live_request.api
    )
    if adds_cache_fields and not lately_refused(endpoint, model):
        call.cache_rules = config.cache_book.rules(model)
    if strategies.BY_NAME[active.strategy].times_its_cuts:
        call.cache_prices = config.cache_prices(model)
    _trim(call)
    usage_fields = protocol.usage_fields(body) if upstream.asks_for_usage else {}
    return Admitted(call, endpoint, protocol, request.body, body, usage_fields)


def _parse_body(request: HttpRequest) -> Any:
    try:
        return json.loads(request.body)
    except (ValueError, RecursionError):
        message = "The body is not valid JSON, or is compressed."
        raise Refusal(400, "invalid_json", message) from None


def _new_call(request: HttpRequest, live_request: LiveRequest, config: KeyConfig) -> LiveCall:
    name = read_header(request, "X-Conversation-Id")
    user = read_header(request, "X-Ctxdash-User") or storable(live_request.user)
    tags = read_header(request, "X-Ctxdash-Tags").split(",")
    return LiveCall(
        project=config.project,
        request=live_request,
        conversation=ConversationRef(name) if name else None,
        user=user.strip()[:MAX_LABEL],
        tags=[tag.strip() for tag in tags if tag.strip()],
        skips_trimming=read_flag(request, "X-Ctxdash-Skip-Trim"),
        task_finished=read_flag(request, "X-Ctxdash-Task-Finished"),
        limit=config.input_limit(live_request.model[:MAX_MODEL_NAME]),
    )


def _trim(call: LiveCall) -> None:
    """Finds the call's conversation and applies the policy. No failure here fails the request."""
    try:
        history = call.read_history()
        if call.conversation is None:
            call.conversation = recent_replies.take(call) or call.find_conversation()
        log_queue.wait_for_state(call)
        call.apply_policy(history, call.conversation.name)
    except Exception as error:
        call.give_up_trimming(error)
