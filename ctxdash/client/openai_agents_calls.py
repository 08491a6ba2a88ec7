"""Reads the Agents SDK's arguments and results, as the request and response of a call record."""

from dataclasses import dataclass, replace
from typing import Any

from agents import Handoff, Model, ModelResponse, ModelSettings, Tool
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.models.openai_responses import Converter
from openai.types.responses import Response

from ctxdash.providers.catalog import provider_at

_OUR_REASONING = [{"type": "summary_text", "text": "(Notes on earlier messages.)"}]


@dataclass
class Arguments:
    """Those of a model's call that bear on its prompt."""

    instructions: str | None
    input: Any
    settings: ModelSettings
    tools: list[Tool]
    handoffs: list[Handoff]
    more: dict[str, Any]  # Those that are given by name.


def request_of(model: Model, arguments: Arguments) -> dict[str, Any]:
    """Gives the call in the form of Responses, which the SDK uses for every kind of model."""
    settings = arguments.settings
    name = str(getattr(model, "model", ""))
    tools = Converter.convert_tools(
        arguments.tools, arguments.handoffs, allow_opaque_tool_search_surface=True, model=name
    )
    return {
        "max_output_tokens": settings.max_tokens,
        "reasoning": settings.reasoning and settings.reasoning.model_dump(exclude_none=True),
        "prompt_cache_options": settings.prompt_cache_options,
        "extra_body": settings.extra_body,
        **(settings.extra_args or {}),
        "model": name,
        "instructions": arguments.instructions,
        "input": arguments.input,
        "tools": tools.tools,
        "previous_response_id": arguments.more.get("previous_response_id"),
        "conversation": arguments.more.get("conversation_id"),
    }


def with_changes(arguments: Arguments, given: dict[str, Any], sent: dict[str, Any]) -> Arguments:
    """Carries what the policy changed in `request_of` back into the arguments."""
    # A Chat model's usage says more as it came, such as its cost.
    settings = replace(arguments.settings, preserve_raw_usage=True)
    if key := sent.get("prompt_cache_key"):
        settings.extra_args = {**(settings.extra_args or {}), "prompt_cache_key": key}
    items = sent["input"]
    if items is not given["input"] and "deepseek" in given["model"].lower():
        items = _with_reasoning_on_our_notes(items, given["input"])
    return replace(arguments, input=items, settings=settings)


def provider_of(model: Model) -> str:
    """Names the price list, by the address of the model's OpenAI client."""
    url = getattr(getattr(model, "_client", model), "base_url", None)
    return provider_at(str(url)) if url else ""


def response_of(response: ModelResponse) -> dict[str, Any]:
    usage = response.usage
    counts = {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": usage.input_tokens_details,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": usage.output_tokens_details,
    }
    return {
        "object": "response",
        "id": _real_id(response.response_id),
        "output": response.output,
        "usage": response.raw_usage or counts,
    }


def streamed_response_of(response: Response, done_items: list[Any]) -> dict[str, Any]:
    """Some servers leave the output out of their last event, so the items are noted on the way."""
    return {
        "object": "response",
        "id": _real_id(response.id),
        "model": response.model,
        "status": response.status,
        "error": response.error,
        "service_tier": response.service_tier,
        "output": response.output or done_items,
        "usage": response.usage,
    }


def _real_id(response_id: str | None) -> str | None:
    return None if response_id == FAKE_RESPONSES_ID else response_id


def _with_reasoning_on_our_notes(items: list[Any], given: list[Any]) -> list[Any]:
    """DeepSeek asks for reasoning on each reply. The SDK sends it only from an item before one."""
    if not any(item.get("type") == "reasoning" and item.get("provider_data") for item in given):
        return items
    own = set(map(id, given))
    result = []
    for item in items:
        if id(item) in own or item.get("role") != "assistant":
            result.append(item)
            continue
        content = [{"type": "output_text", "text": item["content"], "annotations": []}]
        reply = {"type": "message", "id": FAKE_RESPONSES_ID, "status": "completed"}
        result.append({"type": "reasoning", "id": FAKE_RESPONSES_ID, "summary": _OUR_REASONING})
        result.append({**item, **reply, "content": content})
    return result
