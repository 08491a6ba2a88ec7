"""OpenAI's Chat Completions, and the APIs that imitate it."""

import json
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.apis import openai_chat
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import mapping, objects
from ctxdash.gateway.protocols.protocol import EventKind, Protocol
from ctxdash.gateway.refusal import Refusal
from ctxdash.providers.apis import Api
from ctxdash.services.live.request import LiveRequest


class ChatCompletions(Protocol):
    api = Api.CHAT
    upstream_path = "chat/completions"
    ends_with_done = True

    def read_request(self, body: Any) -> LiveRequest:
        if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
            raise Refusal(400, "invalid_request", "The body needs a list of messages.")
        return LiveRequest(
            model=str(body.get("model") or ""),
            messages=body["messages"],
            tools=body.get("tools") or body.get("functions"),
            user=str(body.get("user") or body.get("safety_identifier") or ""),
            fields={"tools": None, **body},  # The older `functions` take no mark.
        )

    def usage_fields(self, body: Mapping[str, Any]) -> dict[str, Any]:
        options = body.get("stream_options") or {}
        if not body.get("stream") or not isinstance(options, dict) or options.get("include_usage"):
            return {}
        return {"stream_options": options | {"include_usage": True}}

    def is_answer(self, body: Mapping[str, Any]) -> bool:
        return bool(body.get("choices"))

    def read_body(self, body: Mapping[str, Any]) -> ParsedResponse:
        return openai_chat.read_body(body)

    def read_events(self, events: list[dict[str, Any]]) -> ParsedResponse:
        return openai_chat.read_events(events)

    def event_kind(self, event: Mapping[str, Any]) -> EventKind:
        choices = objects(event.get("choices"))
        if event.get("error") or any(choice.get("error") for choice in choices):
            return EventKind.ERROR
        if event.get("usage") and not choices:
            return EventKind.USAGE_ONLY
        if any(_has_output(choice) for choice in choices):
            return EventKind.OUTPUT
        return EventKind.OTHER

    def error_event(self, refusal: Refusal, events_before: int) -> bytes:
        event = {"error": {"message": refusal.message, "code": refusal.code}}
        return f"data: {json.dumps(event)}\n\n".encode()


CHAT_COMPLETIONS = ChatCompletions()


def _has_output(choice: Mapping[str, Any]) -> bool:
    delta = mapping(choice.get("delta"))
    return any(value for name, value in delta.items() if name != "role")
