"""Reads a LangChain model's settings and replies, as the request and response of a call record."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage

from ctxdash.prompts.cache_marks import CACHE_CONTROL, read_marks
from ctxdash.prompts.langchain_messages import chat_message, chat_tools
from ctxdash.providers.apis import Api
from ctxdash.providers.catalog import provider_at

_SETTINGS = ("context_management", "extra_body", "reasoning", "thinking")
_PRICED_TIERS = ("flex", "priority")  # LangChain puts these before the names of a usage's details.


def request_of(request: ModelRequest) -> dict[str, Any]:
    """Gives the call's fields, with the system message as the first of LangChain's messages."""
    model = request.model
    described = model._get_ls_params(**request.model_settings)
    system = [request.system_message] if request.system_message else []
    return {
        **{name: value for name in _SETTINGS if (value := getattr(model, name, None))},
        "max_tokens": described.get("ls_max_tokens"),
        **(getattr(model, "model_kwargs", None) or {}),
        **request.model_settings,
        "model": described.get("ls_model_name", ""),
        "messages": [*system, *request.messages],
        "tools": request.tools,
    }


def with_changes(
    request: ModelRequest, given: dict[str, Any], sent: dict[str, Any]
) -> ModelRequest:
    """Carries what the policy changed in `request_of(request)` back into the request."""
    changed = {name: value for name, value in sent.items() if value is not given.get(name)}
    messages = changed.pop("messages", given["messages"])
    tools = changed.pop("tools", request.tools)
    system_count = 1 if request.system_message else 0
    return request.override(
        system_message=messages[0] if system_count else None,
        messages=messages[system_count:],
        tools=tools,
        model_settings={**request.model_settings, **changed},
    )


def api_of(model: BaseChatModel) -> Api:
    """Names the API whose rules apply. LangChain itself turns Chat's marks into Responses'."""
    return Api.MESSAGES if _is_a(model, "ChatAnthropic") else Api.CHAT


def takes_cache_fields(model: BaseChatModel) -> bool:
    """Tells whether it passes cache marks and `prompt_cache_key` on. Others may refuse them."""
    return _is_a(model, "BaseChatOpenAI") or _is_a(model, "ChatAnthropic")


def provider_of(model: BaseChatModel) -> str:
    """Names the price list: by the model's address, since many hosts are called as OpenAI is."""
    url = getattr(model, "openai_api_base", None) or getattr(model, "anthropic_api_url", None)
    return provider_at(str(url)) if url else model._get_ls_params().get("ls_provider", "")


def response_of(reply: AIMessage, sent: dict[str, Any]) -> dict[str, Any]:
    """Restates the reply to a request as a response of Chat Completions."""
    metadata = reply.response_metadata
    return {
        "model": metadata.get("model_name"),
        "service_tier": metadata.get("service_tier"),
        "choices": [{"message": chat_message(reply)}],
        "usage": _providers_own_usage(reply) or _standard_usage(reply, sent),
    }


def _is_a(model: BaseChatModel, class_name: str) -> bool:
    """Goes by name, since each provider's package is optional."""
    return any(base.__name__ == class_name for base in type(model).__mro__)


def _providers_own_usage(reply: AIMessage) -> Any:
    """Finds the usage as it came, which says more, such as a cost. A stream doesn't keep it."""
    metadata = reply.response_metadata
    if metadata.get("model_provider") == "anthropic" and metadata.get("id"):
        return metadata.get("usage")
    usage = metadata.get("token_usage")
    return usage if isinstance(usage, dict) and "prompt_tokens" in usage else None


def _standard_usage(reply: AIMessage, sent: dict[str, Any]) -> dict[str, Any] | None:
    usage: dict[str, Any] = dict(reply.usage_metadata or {})
    if not usage:
        return None
    inputs = usage.get("input_token_details") or {}
    outputs = usage.get("output_token_details") or {}
    short_writes = _count(inputs, "ephemeral_5m_input_tokens")
    long_writes = _count(inputs, "ephemeral_1h_input_tokens")
    writes = _count(inputs, "cache_creation") or short_writes + long_writes
    if writes and not short_writes and not long_writes and _asks_only_for_an_hour(sent):
        long_writes = writes  # The end of Claude's stream doesn't say, and they cost more.
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "prompt_tokens_details": {
            "cached_tokens": _count(inputs, "cache_read"),
            "cache_write_tokens": writes,
            "audio_tokens": _count(inputs, "audio"),
        },
        "cache_creation": {"ephemeral_1h_input_tokens": long_writes},
        "completion_tokens_details": {
            "reasoning_tokens": _count(outputs, "reasoning"),
            "audio_tokens": _count(outputs, "audio"),
        },
    }


def _asks_only_for_an_hour(sent: dict[str, Any]) -> bool:
    messages = [chat_message(message) for message in sent["messages"]]
    found = read_marks(messages, {**sent, "tools": chat_tools(sent["tools"])})
    are_long = [mark.is_long for mark in found.marks]
    if found.top_level:
        are_long.append(found.top_level_is_long)
    return found.field == CACHE_CONTROL and all(are_long)


def _count(details: dict[str, Any], name: str) -> int:
    names = [name, *(f"{tier}_{name}" for tier in _PRICED_TIERS)]
    return max(details.get(each) or 0 for each in names)
