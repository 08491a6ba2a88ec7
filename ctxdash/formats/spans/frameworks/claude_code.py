"""Claude Code's traces. They tell each call's bill, and not the history that it sent."""

import re
from typing import Any

from ctxdash.formats import claude_code_telemetry as telemetry
from ctxdash.formats.spans.attributes import RawSpan, Restated
from ctxdash.lib.db_text import clipped

_SUBAGENT = re.compile(r"agent[:.](?:\w+[:.])?(.+)")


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
    restated.is_auxiliary = bool(session) and not telemetry.is_chat(source)
    if subagent := _SUBAGENT.fullmatch(source):
        restated.tags.append(clipped(f"subagent:{subagent[1]}"))
    restated.attributes = {
        "openinference.span.kind": "llm",
        # As the gateway names it.
        "gen_ai.conversation.id": clipped(f"{session}/{agent}" if session and agent else session),
        "gen_ai.provider.name": telemetry.provider_of(raw.attributes),
        "gen_ai.request.model": telemetry.model_named(raw.first("gen_ai.request.model", "model")),
    }
    if str(raw.first("success")).lower() == "false":
        restated.attributes["error.type"] = str(raw.first("error.type", "status_code") or "error")
    return restated


def _usage(raw: RawSpan) -> dict[str, Any] | None:
    if raw.first("input_tokens") is None:
        return None
    counts = {name: raw.first(name) or 0 for name in telemetry.COUNT_NAMES}
    usage = telemetry.usage_of(counts, raw.first("cache_ttl"))
    if raw.first("speed") == "fast":
        usage["speed"] = "fast"
    return usage
