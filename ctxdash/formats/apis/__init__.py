"""Each provider's own bodies. Requests are restated as chat messages; responses, as an ParsedResponse."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.apis import anthropic, bedrock, gemini, openai_chat, openai_responses
from ctxdash.formats.entry import ParsedResponse


def as_chat(request: Mapping[str, Any]) -> Mapping[str, Any]:
    for api in (gemini, openai_responses, bedrock):
        if api.is_request(request):
            return api.as_chat(request)
    return request


def read_body(body: Mapping[str, Any]) -> ParsedResponse | None:
    """None if it is of no API that we know."""
    for api in (gemini, openai_responses, bedrock, anthropic, openai_chat):
        if api.is_body(body):
            return api.read_body(body)
    return None


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    for api in (gemini, openai_responses, bedrock, anthropic):
        if api.is_stream(events):
            return api.read_events(events)
    return openai_chat.read_events(events)
