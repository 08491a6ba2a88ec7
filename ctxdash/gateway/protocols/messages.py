"""Anthropic's Messages API, and those that imitate it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctxdash.formats.apis import anthropic
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import decoded, mapping
from ctxdash.gateway.protocols.protocol import EventKind, Protocol
from ctxdash.gateway.refusal import Refusal
from ctxdash.lib.db_text import clipped
from ctxdash.prompts.cache_marks import CACHE_CONTROL
from ctxdash.providers.apis import Api
from ctxdash.providers.cache_rules import CacheRules
from ctxdash.services.live.request import LiveRequest

_ATTRIBUTION = "x-anthropic-billing-header:"
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}
_EVENT_KINDS = {
    "content_block_delta": EventKind.OUTPUT,
    "message_stop": EventKind.LAST,
    "error": EventKind.ERROR,
}


class Messages(Protocol):
    api = Api.MESSAGES
    upstream_path = "messages"
    counting_path = "messages/count_tokens"
    forwards_query = True

    def read_request(self, body: Any) -> LiveRequest:
        if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
            raise Refusal(400, "invalid_request", "The body needs a list of messages.")
        messages = body["messages"]
        if system := _system_prompt(body):
            messages = [{"role": "system", "content": system}, *messages]
        return LiveRequest(
            model=str(body.get("model") or ""),
            messages=messages,
            tools=body.get("tools"),
            user=_user(body),
            fields=body,
            api=self.api,
            previous_response_id=_previous_message_id(body),
            is_chainable=bool(body.get("thread")),
        )

    def message_fields(self, body: Mapping[str, Any], messages: list[Any]) -> dict[str, Any]:
        system = _system_prompt(body)
        if not system:
            return {"messages": messages}
        sent_system, *rest = messages
        if sent_system["content"] == system:
            return {"messages": rest}
        return {"messages": rest, "system": [*_attribution(body), *sent_system["content"]]}

    def usable_cache_rules(self, rules: CacheRules) -> CacheRules:
        if rules.mark_field == CACHE_CONTROL:
            return replace(rules, takes_key=False)
        return rules.without_additions()

    def auth_headers(self, key: str) -> dict[str, str]:
        # Anthropic takes either, and its imitators one or the other.
        return {"x-api-key": key, "authorization": f"Bearer {key}"}

    def default_headers(self) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"}

    def is_answer(self, body: Mapping[str, Any]) -> bool:
        return body.get("type") == "message" or isinstance(body.get("content"), list)

    def read_body(self, body: Mapping[str, Any]) -> ParsedResponse:
        return anthropic.read_body(body) if self.is_answer(body) else ParsedResponse()

    def read_events(self, events: list[dict[str, Any]]) -> ParsedResponse:
        return anthropic.read_events(events)

    def event_kind(self, event: Mapping[str, Any]) -> EventKind:
        if event.get("error"):
            return EventKind.ERROR
        return _EVENT_KINDS.get(str(event.get("type")), EventKind.OTHER)

    def error_body(self, refusal: Refusal) -> dict[str, Any]:
        otherwise = "api_error" if refusal.status >= 500 else "invalid_request_error"
        error = {
            "type": _ERROR_TYPES.get(refusal.status, otherwise),
            "message": refusal.message,
            "code": refusal.code,
        }
        return {"type": "error", "error": error}

    def error_event(self, refusal: Refusal, events_before: int) -> bytes:
        return f"event: error\ndata: {json.dumps(self.error_body(refusal))}\n\n".encode()


MESSAGES = Messages()


def _previous_message_id(body: Mapping[str, Any]) -> str:
    return clipped(mapping(body.get("thread")).get("previous_message_id"))


def _system_prompt(body: Mapping[str, Any]) -> Any:
    """Gives the top-level `system` as the model reads it. A continued thread's is logged already."""
    if _previous_message_id(body):
        return None
    return body["system"][1:] if _attribution(body) else body.get("system")


def _attribution(body: Mapping[str, Any]) -> list[Any]:
    """Gives the block with which Claude Code opens `system`, in a list, or an empty list.

    The API removes it, so it is no part of the prompt, though it can differ on every call.
    """
    system = body.get("system")
    first = mapping(system[0]) if isinstance(system, list) and system else {}
    if str(first.get("text")).startswith(_ATTRIBUTION) and CACHE_CONTROL not in first:
        return [first]
    return []


def _user(body: Mapping[str, Any]) -> str:
    """Gives the end user. Claude Code's id holds the session too, as JSON or after the account."""
    given = str(mapping(body.get("metadata")).get("user_id") or "")
    if device := mapping(decoded(given)).get("device_id"):
        return str(device)
    return given.partition("_account_")[0] if "_session_" in given else given
