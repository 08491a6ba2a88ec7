"""Puts together the request of a LiteLLM log's row, in whichever API the app made it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctxdash.formats.fields import decoded, mapping, objects
from ctxdash.prompts.messages import Message
from ctxdash.prompts.tokens import count_text

REDACTED = "redacted-by-litellm"

# What spend logs put in place of the middle of a long string, and what older ones put for its end.
_OMISSION = re.compile(
    r"\.\.\. \((?:litellm_truncated skipped|litellm_truncated|truncated) (\d{1,9}) chars"
    r"(?:\. [^\n]{0,400}?in your env\.)?\)(?: \.\.\.)?"
)
_CUT_SHORT = "truncated by litellm"  # Some loggers end the whole list of messages so.
_PROMPT_FIELDS = ("messages", "input", "contents", "system", "instructions", "previous_response_id")
_MOST_OMITTED_TOKENS = 10_000_000


def body_of(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Gives the request as the proxy received it; empty unless prompts are stored."""
    request = mapping(decoded(row.get("proxy_server_request")))
    return mapping(decoded(request.get("body"))) or request


def request_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """Gives a request that a call record can hold. One that was redacted has no messages."""
    fields = {**body_of(row), **_without_blanks(mapping(decoded(row.get("model_parameters"))))}
    options = {name: value for name, value in fields.items() if name not in _PROMPT_FIELDS}
    prompt = _prompt(row, fields)
    if _is_redacted(prompt):
        prompt = {"messages": []}
    return {**options, **prompt, "model": row.get("model"), "tools": objects(fields.get("tools"))}


def was_cut_short(row: Mapping[str, Any]) -> bool:
    """Tells whether a logger cut off the row's messages, so that they can't be read."""
    messages = decoded(row.get("messages"))
    return isinstance(messages, str) and _CUT_SHORT in messages[-200:]


def with_omitted_text(message: Message) -> Message:
    """Adds to a message's size the characters that the log left out, at the rate of those it kept."""
    texts = [*message.texts, *(call.arguments for call in message.tool_calls)]
    change = 0
    for text in texts:
        if "truncated " not in text:
            continue
        omitted = sum(map(int, _OMISSION.findall(text)))
        if omitted and (kept := _OMISSION.sub("", text)):
            whole = round(count_text(kept) * (1 + omitted / len(kept)))
            change += min(whole, _MOST_OMITTED_TOKENS) - count_text(text)
    return replace(message, omitted_tokens=change, _content_tokens=None) if change else message


def _prompt(row: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Finds the prompt's fields. The row's own `messages` are whole, where the body's may be cut."""
    given = decoded(row.get("messages"))
    logged = objects(given)
    if "responses" in str(row.get("call_type")) or ("input" in fields and not logged):
        is_text = isinstance(given, str) and not was_cut_short(row)
        return _responses_prompt(logged or (given if is_text else None), fields)
    if fields.get("contents") and not logged:
        return {"contents": fields["contents"]}
    messages = logged or objects(fields.get("messages"))
    if any("parts" in message for message in messages):
        return {"contents": messages}
    if not messages or not all("role" in message for message in messages):
        return {"messages": []}
    has_system = messages[0]["role"] == "system"  # Newer versions put Anthropic's there.
    return {"messages": messages, "system": None if has_system else fields.get("system")}


def _responses_prompt(logged: object, fields: Mapping[str, Any]) -> dict[str, Any]:
    items = logged or fields.get("input") or objects(fields.get("messages"))
    if not items or not isinstance(items, str | list):
        return {"messages": []}
    instructions = fields.get("instructions")
    if any(item.get("content") == instructions for item in objects(items[:1])):
        instructions = None  # It was logged as the first message.
    return {
        "input": items,
        "instructions": instructions,
        "previous_response_id": fields.get("previous_response_id"),
    }


def _is_redacted(prompt: Mapping[str, Any]) -> bool:
    if REDACTED in (prompt.get("input"), prompt.get("contents")):
        return True
    messages = objects(prompt.get("messages")) or objects(prompt.get("input"))
    return any(message.get("content") == REDACTED for message in messages)


def _without_blanks(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
