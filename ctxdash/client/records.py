"""Writes the parts of a call record from an app's own objects."""

import json
from collections.abc import Mapping
from typing import Any

from ctxdash.client.bodies import Body, fields_of
from ctxdash.prompts.langchain_messages import chat_message, chat_tools, is_langchain_message
from ctxdash.prompts.responses_content import fields_of as fields_of_model

# What bears on a call's size, cache or place. The rest may hold credentials, and stays in the app.
_LOGGED_FIELDS = {
    "cache_control", "chat_template_kwargs", "clear_thinking", "context_management",
    "conversation", "functions", "input", "instructions", "max_completion_tokens",
    "max_output_tokens", "max_tokens", "messages", "model", "preserve_thinking",
    "previous_response_id", "prompt_cache_options", "reasoning", "system", "thinking", "tools",
}  # fmt: skip
_CREDENTIALS_OF_A_TOOL = ("authorization", "headers")


def logged_request(request: Body) -> dict[str, Any]:
    # The SDKs' stand-ins for an argument that wasn't given are false.
    fields: dict[str, Any] = {
        name: value
        for name, value in fields_of(request).items()
        if name in _LOGGED_FIELDS and (value or value is False)
    }
    if any(map(is_langchain_message, fields.get("messages", ()))):
        fields["tools"] = chat_tools(fields.get("tools", ()))
    if "tools" in fields:
        fields["tools"] = [_without_credentials(tool) for tool in fields["tools"]]
    return fields


def changed_fields(original: Mapping[str, Any], sent: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the original's values of the fields that differ in what was sent."""
    return {name: original.get(name) for name in sent if sent[name] != original.get(name)}


def failure_fields(error: BaseException) -> dict[str, Any]:
    """Describes a call that raised. An exception's own text can hold anything, and is left out."""
    status = getattr(error, "status_code", None)
    if isinstance(status, int) and 400 <= status <= 599:
        body = getattr(error, "body", None)
        if not isinstance(body, Mapping):
            return {"status": status}
        return {"status": status, "response": body if "error" in body else {"error": body}}
    if not isinstance(error, Exception):  # The app cancelled it, or stopped reading.
        return {"response": {"object": "response", "status": "cancelled"}}
    return {"response": {"object": "response", "error": {"code": type(error).__name__}}}


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=_plain)


def _plain(value: Any) -> Any:
    if is_langchain_message(value):
        return chat_message(value)
    if hasattr(value, "model_dump"):
        return fields_of_model(value)
    return dict(value) if isinstance(value, Mapping) else None


def _without_credentials(tool: Any) -> Any:
    if not isinstance(tool, Mapping):
        return tool
    return {name: value for name, value in tool.items() if name not in _CREDENTIALS_OF_A_TOOL}
