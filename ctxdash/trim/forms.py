"""The forms in which an app may hold its history, and the API that it is meant for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ctxdash.prompts import langchain_messages, responses_items
from ctxdash.providers.apis import Api
from ctxdash.trim.copies import field_of, items_of

_RESPONSES_BLOCKS = {"input_file", "input_image", "input_text", "output_text"}
_RESPONSES_FIELDS = {"input", "instructions", "max_output_tokens"}
_ANTHROPIC_BLOCKS = {"compaction", "redacted_thinking", "thinking", "tool_result", "tool_use"}


class Form(NamedTuple):
    """How to restate a history as chat messages, and how to give those back as it came."""

    as_chat: Callable[[Sequence[Any]], list[Any]]
    from_chat: Callable[[Sequence[Any]], list[Any]]
    is_langchain: bool = False


CHAT = Form(list, list)  # Anthropic's messages are read as they are, too.
RESPONSES = Form(responses_items.as_messages, responses_items.as_items)
_LANGCHAIN = Form(
    langchain_messages.as_messages, langchain_messages.as_langchain, is_langchain=True
)
_LANGCHAIN_FOR_ANTHROPIC = _LANGCHAIN._replace(
    from_chat=langchain_messages.as_langchain_for_anthropic
)


def form_of(messages: Sequence[Any], api: Api) -> Form:
    if any(map(langchain_messages.is_langchain_message, messages)):
        return _LANGCHAIN_FOR_ANTHROPIC if api == Api.MESSAGES else _LANGCHAIN
    return RESPONSES if api == Api.RESPONSES else CHAT


def guess_api(
    messages: Sequence[Any],
    tools: Sequence[Any] | None = None,
    request: Mapping[str, Any] | None = None,
    has_system: bool = False,
) -> Api:
    """Tells the API from the shapes in a request. Plain roles and strings are taken for Chat."""
    block_types = set()
    for message in messages:
        if type(message) is dict and len(message) == 2 and type(message.get("content")) is str:
            continue
        if _is_responses_item(message):
            return Api.RESPONSES
        if field_of(field_of(message, "response_metadata"), "model_provider") == "anthropic":
            return Api.MESSAGES
        block_types |= {str(field_of(block, "type")) for block in items_of(message, "content")}
    if block_types & _RESPONSES_BLOCKS:
        return Api.RESPONSES
    if has_system or block_types & _ANTHROPIC_BLOCKS:
        return Api.MESSAGES
    for tool in tools or ():
        if isinstance(tool, Mapping) and "input_schema" in tool:
            return Api.MESSAGES
        if isinstance(tool, Mapping) and tool.get("type") == "function" and "name" in tool:
            return Api.RESPONSES
    return Api.RESPONSES if _RESPONSES_FIELDS & (request or {}).keys() else Api.CHAT


def _is_responses_item(message: Any) -> bool:
    """A `message` proves nothing, as Anthropic's replies have that type too."""
    if langchain_messages.is_langchain_message(message):
        return False
    item_type = field_of(message, "type")
    if item_type == "additional_tools":
        return True
    return item_type not in (None, "message") and field_of(message, "role") is None
