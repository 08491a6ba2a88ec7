"""LangChain's messages and tools as Chat's, and those as LangChain's again.

LangChain is optional, so it is imported only once the caller has handed over its objects.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.blocks import blocks_of, compact_json, is_signed_block
from ctxdash.prompts.langchain_blocks import marks_of, provider_block

_GIVEN = "_given"  # A private key of a message or tool: the object that it was made from.

_ROLES = {
    "AIMessage": "assistant",
    "FunctionMessage": "function",
    "HumanMessage": "user",
    "SystemMessage": "system",
    "ToolMessage": "tool",
}
# Those of a reply's `additional_kwargs` that go back to the provider as its reasoning.
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
# Items of the Responses API that answer a call, and that LangChain carries in a HumanMessage.
_ANSWER_TYPES = ("apply_patch_call_output", "mcp_approval_response", "tool_search_output")


def is_langchain_message(message: object) -> bool:
    return hasattr(message, "additional_kwargs")


def as_messages(messages: Iterable[Any]) -> list[dict[str, Any]]:
    """Restates messages so that `as_langchain` can give them back. Dicts may be among them."""
    restated = []
    for number, message in enumerate(messages, 1):
        if not is_langchain_message(message) and not isinstance(message, Mapping):
            raise ValueError(
                gettext_noop("message %(number)s is not an object") % {"number": number}
            )
        restated.append({**chat_message(message), _GIVEN: message})
    return restated


def chat_message(message: Any) -> dict[str, Any]:
    """Restates one message in Chat's form."""
    if isinstance(message, Mapping):
        return dict(message)
    chat: dict[str, Any] = {"role": _role_of(message), "content": message.content}
    if not isinstance(message.content, str):
        chat["content"] = [block for block in map(provider_block, message.content) if block]
    if chat["role"] == "tool":
        chat["tool_call_id"] = getattr(message, "tool_call_id", "")
    elif message.name:
        chat["name"] = message.name
    if _is_screenshot(message) and isinstance(message.content, str):
        chat["content"] = [{"type": "input_image", "image_url": message.content}]
    if chat["role"] == "assistant":
        extra = message.additional_kwargs
        chat |= {name: extra[name] for name in _REASONING_FIELDS if extra.get(name) is not None}
        if tool_calls := _tool_calls_of(message):
            chat["tool_calls"] = tool_calls
    return chat


def as_langchain(messages: Iterable[Mapping[str, Any]]) -> list[Any]:
    """Turns what was made by `as_messages`, and perhaps trimmed since, back into LangChain's.

    A message that didn't change is the object that was given. One that did is a copy of it.
    """
    restored = []
    for message in messages:
        chat = {key: value for key, value in message.items() if key != _GIVEN}
        given = message.get(_GIVEN)
        if given is None:
            restored.append(_new_message(chat))
        elif chat == chat_message(given):
            restored.append(given)
        elif isinstance(given, Mapping):
            restored.append(chat)
        else:
            restored.append(_changed_copy(given, chat))
    return restored


def as_langchain_for_anthropic(messages: Sequence[Mapping[str, Any]]) -> list[Any]:
    """Does as `as_langchain`, but puts the mark of a tool's string on the result around it.

    Marking the string makes it a list for one call, and thinking is bound to what was sent.
    """
    restored = as_langchain(messages)
    for at, chat in enumerate(messages):
        given: Any = chat.get(_GIVEN)
        if getattr(given, "type", "") == "tool" and _is_a_marked_string(chat, given):
            [block] = chat["content"]
            result = {
                "type": "tool_result",
                "tool_use_id": given.tool_call_id,
                "content": block["text"],
                "is_error": given.status == "error",
                **marks_of(block),
            }
            restored[at] = given.model_copy(update={"content": [result]})
    return restored


def chat_tools(tools: Iterable[Any]) -> list[Any]:
    """Restates LangChain's tools, and functions, as schemas. Dicts stay as they are."""
    return [tool if isinstance(tool, Mapping) else _schema_of(tool) for tool in tools]


def langchain_tools(given: Sequence[Any], marked: Sequence[Any]) -> list[Any]:
    """Puts the cache marks that `chat_tools(given)` has gained on copies of the given tools."""
    tools = []
    for tool, schema in zip(given, marked, strict=True):
        if isinstance(tool, Mapping):
            tools.append(schema)
        elif hasattr(tool, "extras") and marks_of(schema) != marks_of(tool.extras):
            extras = {**(tool.extras or {}), **marks_of(schema)}
            tools.append(tool.model_copy(update={"extras": extras}))
        else:
            tools.append(tool)
    return tools


def _schema_of(tool: Any) -> dict[str, Any]:
    from langchain_core.utils.function_calling import convert_to_openai_tool

    extras = getattr(tool, "extras", None) or {}
    schema = {**convert_to_openai_tool(tool), **marks_of(extras)}
    if extras.get("defer_loading"):
        schema["defer_loading"] = True
    return schema


def _role_of(message: Any) -> str:
    if _answers_a_call(message):
        return "tool"
    for base in type(message).__mro__:
        if base.__name__ in _ROLES:
            return _ROLES[base.__name__]
    return str(getattr(message, "role", message.type))


def _answers_a_call(message: Any) -> bool:
    if isinstance(message.content, str) or message.type == "ai":
        return False
    blocks = [block for block in map(provider_block, message.content) if block]
    return any(block.get("type") in _ANSWER_TYPES for block in blocks)


def _is_screenshot(message: Any) -> bool:
    return bool(message.additional_kwargs.get("type") == "computer_call_output")


def _tool_calls_of(message: Any) -> list[dict[str, Any]]:
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    tool_calls = []
    for call in calls:
        arguments = call["args"] if isinstance(call["args"], str) else compact_json(call["args"])
        function = {"name": call["name"], "arguments": arguments}
        tool_calls.append({"id": call["id"], "type": "function", "function": function})
    return tool_calls


def _is_a_marked_string(chat: Mapping[str, Any], given: Any) -> bool:
    """Tells whether a message's content was a string, its own or a notice, until it was marked."""
    content = chat["content"]
    if isinstance(content, str) or len(content) != 1 or not marks_of(content[0]):
        return False
    if isinstance(given.content, str):
        return content[0]["type"] == "text"
    own = chat_message(given)["content"]
    return len(own) != 1 or not _is_same_but_for_marks(content[0], own[0])


def _new_message(chat: Mapping[str, Any]) -> Any:
    from langchain_core.messages import AIMessage, HumanMessage

    if chat["role"] != "assistant":
        return HumanMessage(chat["content"])
    reasoning = {name: chat[name] for name in _REASONING_FIELDS if name in chat}
    return AIMessage(chat["content"], additional_kwargs=reasoning)


def _changed_copy(given: Any, chat: Mapping[str, Any]) -> Any:
    """Copies a message with the changes in `chat`, unless its provider would then refuse it."""
    if _is_screenshot(given) or _answers_a_call(given):
        return given
    extra = dict(given.additional_kwargs)
    for name in _REASONING_FIELDS:
        if name in chat:
            extra[name] = chat[name]
        elif chat["role"] == "assistant":
            extra.pop(name, None)
    content = _changed_content(given, chat.get("content", []))
    return given.model_copy(update={"content": content, "additional_kwargs": extra})


def _changed_content(given: Any, content: Any) -> Any:
    """Gives the message's own blocks where they only gained a mark or lost their thinking."""
    if isinstance(given.content, str):
        return content
    blocks = list(blocks_of(content))
    kept = []
    for own in given.content:
        restated = provider_block(own)
        if restated is None:
            kept.append(own)
        elif blocks and _is_same_but_for_marks(blocks[0], restated):
            kept.append(_with_marks(own, restated, blocks.pop(0)))
        elif not is_signed_block(restated):
            return _cleared_content(given, content)
    return [*kept, *blocks]


def _is_same_but_for_marks(block: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return dict(block) == {**other, **marks_of(block)}


def _with_marks(own: Any, restated: Mapping[str, Any], changed: Mapping[str, Any]) -> Any:
    if changed == restated:
        return own
    return {**own, **marks_of(changed)} if isinstance(own, Mapping) else changed


def _cleared_content(given: Any, content: Any) -> Any:
    """A custom tool's output must keep its block, by which LangChain knows its type."""
    for own in blocks_of(given.content):
        if own.get("type") == "custom_tool_call_output":
            text = "".join(block["text"] for block in blocks_of(content))
            return [{**own, "output": text}]
    return content
