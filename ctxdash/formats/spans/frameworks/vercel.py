"""The Vercel AI SDK, 4 to 6. A doGenerate or doStream span is a call, and the one above sums them."""

import re
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.fields import json_text, mapping, objects
from ctxdash.formats.spans.attributes import RawSpan, Restated
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.formats.usage_names import numbers_in, words_of

_CALLS = (".doGenerate", ".doStream")
_SIX_OR_LATER = re.compile(r"\bai/(?:[6-9]|\d\d)\.")
_COUNT_THE_CACHE_APART = re.compile("anthropic|bedrock")


def recognises(raw: RawSpan) -> bool:
    return bool(
        raw.first("ai.operationId", "ai.model.id", "ai.prompt.messages", "ai.toolCall.name")
    )


def restate(raw: RawSpan) -> Restated:
    operation = str(raw.first("ai.operationId") or "")
    if raw.first("ai.toolCall.name"):
        return Restated({"openinference.span.kind": "tool"})
    if operation.startswith(("ai.embed", "ai.rerank")):
        return Restated({"openinference.span.kind": "embedding"})

    is_a_call = operation.endswith(_CALLS) or "ai.prompt.messages" in raw.attributes
    by_provider = mapping(unwrapped(raw.first("ai.response.providerMetadata")))
    restated = Restated(input_excludes_cache=_excludes_the_cache(raw, by_provider))
    restated.attributes = {
        "gen_ai.system": raw.first("gen_ai.system", "ai.model.provider"),
        "gen_ai.input.messages": raw.first("ai.prompt.messages"),
        "gen_ai.prompt": raw.first("ai.prompt"),
        "gen_ai.output.messages": _reply(raw),
    }
    if is_a_call:  # The span above has only its last step's metadata.
        restated.attributes["gen_ai.operation.name"] = "chat"
        restated.attributes["openai.response.service_tier"] = mapping(
            by_provider.get("openai")
        ).get("serviceTier")
        restated.usage = _providers_own_usage(raw, by_provider)
        if not restated.usage:
            restated.attributes |= _counts_in(by_provider)
    return restated


def _excludes_the_cache(raw: RawSpan, by_provider: Mapping[str, Any]) -> bool:
    """Before version 6, the SDK passes on Anthropic's and Bedrock's input as they count it."""
    if _SIX_OR_LATER.search(str(raw.first("ai.request.headers.user-agent"))):
        is_from_an_older_provider = "ai.usage.cachedInputTokens" in raw.attributes
        if not is_from_an_older_provider:
            return False
    provider = str(raw.first("ai.model.provider", "gen_ai.system"))
    return bool(_COUNT_THE_CACHE_APART.search(" ".join([provider, *by_provider])))


def _counts_in(by_provider: Mapping[str, Any]) -> dict[str, float]:
    """Gives the counts that only the provider's metadata has, as all of version 4's cache is."""
    counts = {}
    for metadata in by_provider.values():
        for path, number in numbers_in(mapping(metadata)):
            if "token" in words_of(path):
                counts[f"ai.usage.{path}"] = number
    return counts


def _providers_own_usage(raw: RawSpan, by_provider: Mapping[str, Any]) -> Mapping[str, Any] | None:
    usage = mapping(mapping(by_provider.get("anthropic")).get("usage"))
    if "input_tokens" in usage:
        output = raw.first("gen_ai.usage.output_tokens", "ai.usage.outputTokens")
        if output is None or usage.get("iterations"):
            return usage
        return {**usage, "output_tokens": output}  # Some versions keep a stream's first count.
    for name in ("google", "vertex"):
        usage = mapping(mapping(by_provider.get(name)).get("usageMetadata"))
        if "promptTokenCount" in usage:
            return usage
    return None


def _reply(raw: RawSpan) -> list[dict[str, Any]] | None:
    text = raw.first("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
    calls = objects(unwrapped(raw.first("ai.response.toolCalls", "ai.result.toolCalls")))
    parts = [{"type": "text", "text": json_text(text)}] if text else []
    parts += [call | {"type": "tool-call"} for call in calls]
    return [{"role": "assistant", "content": parts}] if parts else None
