"""The items of OpenAI's Responses API as chat messages, and those messages as items again.

A whole reply is one assistant message and each output is a tool message, so that no cut parts
reasoning from what followed it, or a call from its output. What carries state is a developer
message, which no cut drops.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxdash.prompts.blocks import blocks_of
from ctxdash.prompts.cache_marks import BREAKPOINT
from ctxdash.prompts.responses_content import (
    FUNCTION_OUTPUTS,
    Item,
    call_id_of,
    fields_of,
    output_content,
    reply_blocks,
    state_blocks,
    tool_call_of,
    type_of,
)
from ctxdash.prompts.responses_grouping import Group, Part, groups_of, part_of

# Private keys of a message.
_ITEMS = "_items"  # Those that it was made from.
_SPARES = "_spares"  # Items of earlier messages, which it sends if those were dropped.

_CODEX_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")

# The field that can hold any text, in outputs that aren't a function's.
_TEXT_FIELDS = {
    "apply_patch_call_output": "output",
    "local_shell_call_output": "output",
    "mcp_call": "output",
    "program_output": "result",
}


def as_messages(items: Iterable[Any]) -> list[dict[str, Any]]:
    """Restates items, which may be dicts or the SDK's models, as chat messages."""
    return [_message_of(group) for group in groups_of(items)]


def as_items(messages: Iterable[Mapping[str, Any]]) -> list[Any]:
    """Turns what was made by `as_messages`, and perhaps trimmed since, back into items.

    An item that didn't change is the object that was given. A change that its type doesn't
    allow, such as a cache mark on a reply or a cleared screenshot, is left out.
    """
    items: list[Any] = []
    for message in messages:
        if _SPARES in message:
            sent = set(map(id, items))
            items += [_standing_alone(item) for item in message[_SPARES] if id(item) not in sent]
        elif _ITEMS not in message:
            items.append(_plain_item(message))
        elif message["role"] == "assistant":
            items += _reply_items(message)
        else:
            items.append(_with_content(message[_ITEMS][0], message.get("content")))
    return items


def _message_of(group: Group) -> dict[str, Any]:
    given = [member.given for member in group.members]
    item = group.members[-1].fields
    if group.part == Part.SPARE:
        return {"role": "developer", "content": state_blocks(item), _SPARES: given}
    if group.part == Part.STATE:
        return {"role": "developer", "content": state_blocks(item), _ITEMS: given}
    if group.part == Part.REPLY:
        return {**_reply_of([member.fields for member in group.members]), _ITEMS: given}
    if group.part == Part.OUTPUT:
        content = [] if _has_a_spare(item) else output_content(item)
        return {"role": "tool", "tool_call_id": call_id_of(item), "content": content, _ITEMS: given}
    if type(given[0]) is dict and isinstance(item.get("content"), str) and len(item) == 2:
        return given[0]  # The commonest form is read much faster as it is.
    if _is_codex_context(item):
        return {**item, "role": "developer", _ITEMS: given}
    return {**item, _ITEMS: given}


def _is_codex_context(item: Item) -> bool:
    """Tells Codex's AGENTS.md and environment, which come as the user's but begin no turn."""
    content = item.get("content")
    if item.get("role") != "user" or not content or not isinstance(content, list):
        return False
    texts = [str(block.get("text")).lstrip() for block in blocks_of(content)]
    return all(text.startswith(_CODEX_CONTEXT) for text in texts)


def _reply_of(items: list[Item]) -> dict[str, Any]:
    answered = {call_id_of(item) for item in items if part_of(item) == Part.OUTPUT}
    content = []
    tool_calls: list[Item] = []
    for item in items:
        if _awaits_the_app(item, answered):
            tool_calls.append(tool_call_of(item))
        elif not _has_a_spare(item):
            content += reply_blocks(item)
        if isinstance(item.get("tool_calls"), list):  # Some logs mix Chat's messages in.
            tool_calls += [call for call in item["tool_calls"] if isinstance(call, Mapping)]
    return {"role": "assistant", "content": content, "tool_calls": tool_calls}


def _awaits_the_app(item: Item, answered: set[str]) -> bool:
    """Tells whether an item is a call whose output is not in its own reply."""
    if type_of(item) in ("function_call", "custom_tool_call"):
        return True  # Even where a tracer left out its id.
    if part_of(item) != Part.REPLY or type_of(item) == "mcp_call":
        return False
    return bool(call_id_of(item)) and call_id_of(item) not in answered


def _has_a_spare(item: Item) -> bool:
    """Tells whether an item's size is counted in a later message, which is never dropped."""
    return part_of(item) == Part.STATE or type_of(item) == "tool_search_output"


def _standing_alone(given: Any) -> Any:
    """Takes the id off a search whose reply was dropped, or the API asks for its reasoning."""
    item = fields_of(given)
    if not type_of(item).startswith("tool_search") or not item.get("id"):
        return given
    return {key: value for key, value in item.items() if key != "id"}


def _reply_items(message: Mapping[str, Any]) -> list[Any]:
    """Gives a reply's items, but for any reasoning that was taken out of it."""
    blocks = list(blocks_of(message.get("content")))
    items = []
    for given in message[_ITEMS]:
        item = fields_of(given)
        if type_of(item) != "reasoning" or all(each in blocks for each in reply_blocks(item)):
            items.append(given)
    return items or [{"role": "assistant", "content": _text_of(blocks)}]


def _plain_item(message: Mapping[str, Any]) -> Any:
    content = message.get("content")
    if isinstance(content, str):
        return message
    if message.get("role") == "assistant":
        return {**message, "content": _text_of(content)}
    return {**message, "content": _input_content(content)}


def _with_content(given: Any, content: Any) -> Any:
    """Gives a message or an output with this content, as far as its type allows."""
    item = fields_of(given)
    item_type = type_of(item)
    if item_type == "message" or item_type in FUNCTION_OUTPUTS:
        name = "content" if item_type == "message" else "output"
        if content == item.get(name) or _input_content(content) == item.get(name):
            return given
        return {**item, name: _input_content(content)}
    if item_type not in (*_TEXT_FIELDS, "shell_call_output") or content == output_content(item):
        return given
    if item_type in _TEXT_FIELDS:
        return {**item, _TEXT_FIELDS[item_type]: _text_of(content)}
    # An entry for each command, with its exit code.
    entries = [{**entry, "stdout": "", "stderr": ""} for entry in blocks_of(item.get("output"))]
    for entry in entries[:1]:
        entry["stdout"] = _text_of(content)
    return {**item, "output": entries}


def _input_content(content: Any) -> Any:
    """Undoes Chat's way of marking a string, which is to make it one block of the type `text`."""
    blocks = list(blocks_of(content))
    if len(blocks) != 1 or blocks[0].get("type") != "text":
        return content
    text = blocks[0].get("text")
    if mark := blocks[0].get(BREAKPOINT):
        return [{"type": "input_text", "text": text, BREAKPOINT: mark}]
    return text


def _text_of(content: Any) -> str:
    return "".join(str(block.get("text") or "") for block in blocks_of(content))
