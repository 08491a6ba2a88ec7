"""OpenAI's Responses API, and those that imitate it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctxdash.formats.apis import openai_responses
from ctxdash.formats.entry import ParsedResponse
from ctxdash.gateway.protocols.protocol import EventKind, Protocol
from ctxdash.gateway.refusal import Refusal
from ctxdash.lib.db_text import clipped
from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.cache_marks import BREAKPOINT
from ctxdash.prompts.responses_items import as_items, as_messages
from ctxdash.providers.apis import Api
from ctxdash.providers.cache_rules import CacheRules
from ctxdash.services.live.request import LiveRequest

_IN_BACKGROUND = gettext_noop(
    "Only the provider can give this background response, so its cost here is an estimate."
)
_EVENT_KINDS = {
    "response.completed": EventKind.LAST,
    "response.incomplete": EventKind.LAST,
    "response.failed": EventKind.ERROR,
    "error": EventKind.ERROR,
}


class Responses(Protocol):
    api = Api.RESPONSES
    upstream_path = "responses"
    counting_path = "responses/input_tokens"
    forwards_query = True

    def read_request(self, body: Any) -> LiveRequest:
        if not isinstance(body, dict):
            raise Refusal(400, "invalid_request", "The body must be a JSON object.")
        conversation = body.get("conversation")
        if isinstance(conversation, dict):
            conversation = conversation.get("id")
        is_answered_later = body.get("background") and not body.get("stream")
        return LiveRequest(
            model=str(body.get("model") or ""),
            messages=_messages_of(body),
            tools=body.get("tools"),
            user=str(body.get("user") or body.get("safety_identifier") or ""),
            fields=body,
            api=self.api,
            previous_response_id=clipped(body.get("previous_response_id")),
            held_conversation_id=clipped(conversation),
            is_chainable=True,
            notices=(_IN_BACKGROUND,) if is_answered_later else (),
        )

    def message_fields(self, body: Mapping[str, Any], messages: list[Any]) -> dict[str, Any]:
        # `instructions` is a string, which takes no mark and is never cut.
        items = as_items([each for each in messages if each.get("role") != "instructions"])
        return {} if items == _items_of(body) else {"input": items}

    def usable_cache_rules(self, rules: CacheRules) -> CacheRules:
        return rules if rules.mark_field == BREAKPOINT else replace(rules, mark_field="")

    def is_answer(self, body: Mapping[str, Any]) -> bool:
        return openai_responses.is_body(body) and not body.get("error")

    def read_body(self, body: Mapping[str, Any]) -> ParsedResponse:
        return openai_responses.read_body(body)

    def read_events(self, events: list[dict[str, Any]]) -> ParsedResponse:
        return openai_responses.read_events(events)

    def event_kind(self, event: Mapping[str, Any]) -> EventKind:
        kind = str(event.get("type"))
        if event.get("error"):
            return EventKind.ERROR
        if kind.endswith(".delta"):
            return EventKind.OUTPUT
        return _EVENT_KINDS.get(kind, EventKind.OTHER)

    def error_event(self, refusal: Refusal, events_before: int) -> bytes:
        # The API's own error event is flat, but the SDKs raise only on an `error` inside it.
        body = self.error_body(refusal)
        event = body["error"] | {"type": "error", "sequence_number": events_before} | body
        return f"event: error\ndata: {json.dumps(event)}\n\n".encode()


class Compaction(Responses):
    """The route at which the provider compacts a history. It is billed, and gives no reply."""

    upstream_path = "responses/compact"

    def read_request(self, body: Any) -> LiveRequest:
        return replace(super().read_request(body), is_compaction=True, is_chainable=False)


RESPONSES = Responses()
COMPACTION = Compaction()


def _items_of(body: Mapping[str, Any]) -> Any:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _messages_of(body: Mapping[str, Any]) -> list[Any] | None:
    items = _items_of(body)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    try:
        messages = as_messages(items)
    except (ValueError, TypeError, RecursionError):
        return None
    if instructions := body.get("instructions"):
        return [{"role": "instructions", "content": instructions}, *messages]
    return messages
