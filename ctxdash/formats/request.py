"""Reads the prompt of a request body or a transcript."""

from collections.abc import Mapping
from typing import Any

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.cache_marks import CacheMarks, read_marks
from ctxdash.prompts.messages import Message, read_messages
from ctxdash.prompts.sizing import Sizer
from ctxdash.prompts.tool_schemas import Tools, read_tools

MAX_MESSAGES = 50_000


def read_request(body: Mapping[str, Any]) -> tuple[list[Message], Tools]:
    """Returns a request's messages, sized for the model that it names, and its tool schemas.

    If it names none, they are left to be sized once the model is known.
    """
    messages, tools = read_prompt(body)
    model = body.get("model")
    if model and isinstance(model, str):
        messages = Sizer(model, body, tools).sized(messages)
    return messages, tools


def read_prompt(body: Mapping[str, Any]) -> tuple[list[Message], Tools]:
    """Returns a body's messages, a top-level system prompt first, and its tool schemas."""
    raw_messages = body.get("messages") or []
    tools = body.get("tools") or body.get("functions") or []
    for name, value in (("messages", raw_messages), ("tools", tools)):
        if not isinstance(value, list):
            raise ValueError(gettext_noop("%(name)s is not a list") % {"name": name})
    if len(raw_messages) > MAX_MESSAGES:
        raise ValueError(
            gettext_noop("%(count)s messages; the limit is %(limit)s")
            % {"count": f"{len(raw_messages):,}", "limit": f"{MAX_MESSAGES:,}"}
        )
    return read_messages(_system_messages(body)) + read_messages(raw_messages), read_tools(tools)


def read_request_marks(body: Mapping[str, Any]) -> CacheMarks:
    """Returns the cache marks of a body that `read_request` has read, by the same positions."""
    return read_marks([*_system_messages(body), *(body.get("messages") or [])], body)


def _system_messages(body: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"role": "system", "content": body["system"]}] if body.get("system") else []
