"""Reads from Claude Code's and Codex's requests which conversation a call is in, and its part."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ctxdash.formats.fields import decoded, mapping, objects
from ctxdash.lib.data_files import any_of, load_toml
from ctxdash.lib.db_text import clipped
from ctxdash.prompts.blocks import blocks_of
from ctxdash.providers.apis import Api
from ctxdash.providers.coding_agents import CLAUDE_CODE, CODEX, CodingAgent
from ctxdash.services.live.request import LiveRequest

_PHRASES = load_toml(__file__)
_AUXILIARY_SYSTEM = re.compile(any_of(_PHRASES["auxiliary_systems"]), re.IGNORECASE)
_AUXILIARY_REQUEST = re.compile(any_of(_PHRASES["auxiliary_requests"]), re.IGNORECASE | re.DOTALL)
_COMPACTION_REQUEST = re.compile(any_of(_PHRASES["compaction_requests"]), re.IGNORECASE | re.DOTALL)
_SEARCHED_CHARACTERS = 2000


class Caller(NamedTuple):
    conversation_name: str = ""
    is_auxiliary: bool = False
    may_be_auxiliary: bool = False  # It could as well be the first call of a chat with no tools.
    is_compacting: bool = False  # Its reply is a summary, which will replace the agent's history.


def read_caller(headers: Mapping[str, str], request: LiveRequest) -> Caller:
    """Gives what an agent's own headers and request say of the call; nothing for another app's."""
    if headers.get("x-claude-code-session-id"):
        return _claude_code(headers, request)
    if request.api == Api.RESPONSES:
        return _codex(headers)
    return Caller()


def calling_agent(headers: Mapping[str, str]) -> CodingAgent | None:
    if headers.get("x-claude-code-session-id"):
        return CLAUDE_CODE
    names_codex = headers.get("originator", "").lower().startswith("codex")
    return CODEX if names_codex or headers.get("x-codex-turn-metadata") else None


def _codex(headers: Mapping[str, str]) -> Caller:
    subagent = headers.get("x-openai-subagent", "")
    kind = mapping(decoded(headers.get("x-codex-turn-metadata"))).get("request_kind")
    is_compacting = subagent == "compact" or kind == "compaction"
    is_auxiliary = is_compacting or kind in ("prewarm", "memory")
    if thread := headers.get("thread-id"):
        return Caller(clipped(thread), is_auxiliary, is_compacting=is_compacting)
    # A session spans its subagents.
    session = headers.get("session-id") or headers.get("session_id", "")
    name = _name(session, "" if is_auxiliary else subagent)
    return Caller(name, is_auxiliary, is_compacting=is_compacting)


def _claude_code(headers: Mapping[str, str], request: LiveRequest) -> Caller:
    name = _name(headers["x-claude-code-session-id"], headers.get("x-claude-code-agent-id", ""))
    if request_class := headers.get("x-claude-code-request-class"):
        is_auxiliary = request_class in ("auxiliary", "compaction")
        return Caller(name, is_auxiliary, is_compacting=request_class == "compaction")
    body = request.fields
    messages = objects(body.get("messages"))
    if _last_asks(_COMPACTION_REQUEST, messages):
        return Caller(name, is_auxiliary=True, is_compacting=True)
    is_probe = body.get("max_tokens") in (0, 1)
    if is_probe or _last_asks(_AUXILIARY_REQUEST, messages):
        return Caller(name, is_auxiliary=True)
    has_reply = any(message.get("role") == "assistant" for message in messages[:-1])
    if has_reply or request.is_chained or _offers_own_tools(body):
        return Caller(name)
    is_auxiliary = _wants_a_set_form(body, messages) or any(
        map(_AUXILIARY_SYSTEM.search, _openings(body.get("system")))
    )
    return Caller(name, is_auxiliary, may_be_auxiliary=not is_auxiliary)


def _name(session: str, agent: str) -> str:
    return clipped(f"{session}/{agent}" if session and agent else session)


def _last_asks(request: re.Pattern[str], messages: list[dict[str, Any]]) -> bool:
    """Whether a text of the last user message begins with such a request."""
    from_user = [message for message in messages if message.get("role") == "user"]
    texts = _openings(from_user[-1].get("content")) if from_user else []
    return any(map(request.match, texts))


def _offers_own_tools(body: Mapping[str, Any]) -> bool:
    """Whether the model may choose among the app's tools, as it does all through an agent's loop."""
    if mapping(body.get("tool_choice")).get("type") == "tool":
        return False
    return any("input_schema" in tool or "function" in tool for tool in objects(body.get("tools")))


def _wants_a_set_form(body: Mapping[str, Any], messages: list[dict[str, Any]]) -> bool:
    """Whether the reply is for a program: by a schema, a forced or server's tool, or a prefill."""
    has_schema = body.get("output_format") or mapping(body.get("output_config")).get("format")
    is_prefilled = messages and messages[-1].get("role") == "assistant"
    return bool(has_schema or is_prefilled or body.get("tools"))


def _openings(content: object) -> list[str]:
    texts = (block.get("text") for block in blocks_of(content))
    return [text[:_SEARCHED_CHARACTERS].lstrip() for text in texts if isinstance(text, str)]
