"""Reads each provider's own bodies: a request as chat messages, a response as a ParsedResponse.

An API is a module with three pairs of functions, one that recognises and one that reads:
`is_request` and `as_chat` (unless its requests are chat messages already), `is_body` and
`read_body`, `is_stream` and `read_events`. To add one, list it in the loops below. The first
that recognises a body reads it, so OpenAI Chat, which many imitate loosely, comes last.
"""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.apis import anthropic, bedrock, gemini, openai_chat, openai_responses
from ctxdash.formats.entry import ParsedResponse


def as_chat(request: Mapping[str, Any]) -> Mapping[str, Any]:
    """Restates a request with `messages`, `system` and `tools`, if it has another shape."""
    for api in (gemini, openai_responses, bedrock):
        if api.is_request(request):
            return api.as_chat(request)
    return request


def read_body(body: Mapping[str, Any]) -> ParsedResponse | None:
    """Reads a response that was not streamed. Returns None if it is of no API that we know."""
    for api in (gemini, openai_responses, bedrock, anthropic, openai_chat):
        if api.is_body(body):
            return api.read_body(body)
    return None


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    """Joins the events of a stream into one response."""
    for api in (gemini, openai_responses, bedrock, anthropic):
        if api.is_stream(events):
            return api.read_events(events)
    return openai_chat.read_events(events)
