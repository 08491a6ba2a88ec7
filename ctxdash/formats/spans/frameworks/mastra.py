"""Mastra's exporter. It spreads one call over several spans, all beneath the span of a step."""

import re
from typing import Any

from ctxdash.formats.fields import json_text, mapping, objects
from ctxdash.formats.spans.attributes import RawSpan, Restated
from ctxdash.formats.spans.payloads import unwrapped

_TOOLS = ("tool_call", "mcp_tool_call")
_STEPS = ("model_step", "llm_step")
_CALLS = ("model_inference", "model_generation", "llm_generation")
_TOOL_PLACEHOLDER = re.compile(r'"\[tool(?:-result)?: ')


def recognises(raw: RawSpan) -> bool:
    return "mastra.span.type" in raw.attributes


def restate(raw: RawSpan) -> Restated:
    kind = raw.first("mastra.span.type")
    if kind in _TOOLS:
        return Restated({"openinference.span.kind": "tool"})
    if kind in _STEPS:
        return _step(raw)
    if kind == "processor_run":
        return _processor(raw)
    if kind not in _CALLS:
        return Restated()
    # Before version 1, counts are the AI SDK 5's, under a name that was dropped since.
    has_older_counts = "gen_ai.usage.cached_input_tokens" in raw.attributes
    provider = str(raw.first("gen_ai.provider.name", "gen_ai.system"))
    return Restated(
        {"gen_ai.output.messages": raw.first("gen_ai.output.messages") or _reply(raw, "output")},
        input_excludes_cache=has_older_counts
        and ("anthropic" in provider or "bedrock" in provider),
        lost_messages=bool(_TOOL_PLACEHOLDER.search(json_text(raw.first("gen_ai.input.messages")))),
    )


def _step(raw: RawSpan) -> Restated:
    """Reads a step, which has its call's reply. Before version 1 it is the call, with both bodies."""
    body = mapping(unwrapped(raw.first("body")))
    headers = mapping(unwrapped(raw.first("mastra.metadata.headers", "headers")))
    model = mapping(unwrapped(raw.first("modelMetadata")))
    restated = Restated(step=raw.id)
    restated.request_id = headers.get("request-id") or headers.get("x-request-id")
    restated.attributes["gen_ai.output.messages"] = _reply(
        raw, "mastra.model_step.output", "output"
    )
    if usage := mapping(body.get("usage") or body.get("usageMetadata")):
        restated.usage = usage
        restated.attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.system": model.get("modelProvider"),
            "gen_ai.response.model": raw.first("modelId") or model.get("modelId"),
            "gen_ai.response.id": body.get("id"),
            "gen_ai.prompt": unwrapped(mapping(unwrapped(raw.first("input"))).get("body")),
        }
    return restated


def _processor(raw: RawSpan) -> Restated:
    """Reads the prompt that a processor was given: the call's own span leaves tool calls out."""
    given = mapping(unwrapped(raw.first("mastra.processor_run.input")))
    changed = mapping(unwrapped(raw.first("mastra.processor_run.output")))
    if not (prompt := objects(changed.get("prompt") or given.get("prompt"))):
        return Restated()
    return Restated({"gen_ai.input.messages": prompt}, step=raw.parent)


def _reply(raw: RawSpan, *names: str) -> list[dict[str, Any]] | None:
    output = mapping(unwrapped(raw.first(*names)))
    parts = [{"type": "text", "text": output["text"]}] if output.get("text") else []
    parts += [call | {"type": "tool-call"} for call in objects(output.get("toolCalls"))]
    return [{"role": "assistant", "content": parts}] if parts else None
