"""Claude Code's traces. They tell each call's bill, and not the history that it sent."""

import re
from typing import Any

from ctxdash.formats.spans.attributes import RawSpan, Restated
from ctxdash.lib.db_text import clipped

# How `query_source` begins for a conversation's own calls. The rest are beside it, as a title is.
_CHAT_SOURCES = ("repl_main_thread", "sdk", "main", "agent:", "agent.", "subagent")
_SUBAGENT = re.compile(r"agent[:.](?:\w+[:.])?(.+)")
_PROVIDERS = {"bedrock": "aws", "vertex": "google"}
_ANTHROPICS_NAMES = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_creation_tokens": "cache_creation_input_tokens",
}


def recognises(raw: RawSpan) -> bool:
    return raw.scope.startswith("com.anthropic.claude_code") or raw.name.startswith("claude_code.")


def restate(raw: RawSpan) -> Restated:
    kind = str(raw.first("span.type") or raw.name.removeprefix("claude_code."))
    if kind.startswith("tool"):
        return Restated({"openinference.span.kind": "tool"})
    if kind != "llm_request":
        return Restated({"openinference.span.kind": "other"} if kind else {})

    source = str(raw.first("query_source", "query_source_safe") or "main")
    session = raw.first("session.id")
    agent = raw.first("agent_id")
    restated = Restated(usage=_usage(raw), tags=["agent:claude-code"])
    restated.is_auxiliary = bool(session) and not source.startswith(_CHAT_SOURCES)
    if subagent := _SUBAGENT.fullmatch(source):
        restated.tags.append(clipped(f"subagent:{subagent[1]}"))
    restated.attributes = {
        "openinference.span.kind": "llm",
        # As the gateway names it.
        "gen_ai.conversation.id": clipped(f"{session}/{agent}" if session and agent else session),
        "gen_ai.provider.name": _PROVIDERS.get(str(raw.first("anthropic.provider"))),
        # [1m] is its own mark for the long context window.
        "gen_ai.request.model": clipped(raw.first("gen_ai.request.model", "model")).removesuffix(
            "[1m]"
        ),
    }
    if str(raw.first("success")).lower() == "false":
        restated.attributes["error.type"] = str(raw.first("error.type", "status_code") or "error")
    return restated


def _usage(raw: RawSpan) -> dict[str, Any] | None:
    """Gives the bare counts, which are Anthropic's own: their input leaves the cache out."""
    if raw.first("input_tokens") is None:
        return None
    usage = {name: raw.first(bare) or 0 for bare, name in _ANTHROPICS_NAMES.items()}
    if raw.first("cache_ttl") == "1h":
        usage["cache_creation"] = {
            "ephemeral_1h_input_tokens": usage["cache_creation_input_tokens"]
        }
    if raw.first("speed") == "fast":
        usage["speed"] = "fast"
    return usage
