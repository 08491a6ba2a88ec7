"""What each type of Responses item says, as the content of a chat message."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ctxdash.prompts.blocks import ATTACHMENT_TYPES, blocks_of

Item = Mapping[str, Any]

# Their `output` is a string, or a list of the blocks that a user's message takes.
FUNCTION_OUTPUTS = ("function_call_output", "custom_tool_call_output")

# No part of what the model reads. Apps drop or add some of them when they resend an item.
_BOOKKEEPING = {
    "acknowledged_safety_checks", "approval_request_id", "call_id", "caller", "container_id",
    "created_by", "encrypted_content", "environment", "execution", "fingerprint", "id",
    "pending_safety_checks", "role", "status", "type",
}  # fmt: skip


def fields_of(item: Any) -> Item:
    """Gives an item's fields as the SDK would send them, whether it is a dict or a model."""
    if hasattr(item, "model_dump"):
        return item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return item


def type_of(item: Item) -> str:
    """Names an item's type, which a message and a reference may both leave out."""
    if item.get("type"):
        return str(item["type"])
    return "item_reference" if item.get("id") and "role" not in item else "message"


def call_id_of(item: Item) -> str:
    """Gives the id that a call shares with its output; empty for any other item."""
    if type_of(item) in ("mcp_approval_request", "local_shell_call_output"):
        return str(item.get("call_id") or item.get("id") or "")
    return str(item.get("call_id") or item.get("approval_request_id") or "")


def tool_call_of(item: Item) -> dict[str, Any]:
    """Restates a call that the app answers as one of Chat's tool calls."""
    item_type = type_of(item)
    if item_type in ("function_call", "custom_tool_call", "mcp_approval_request"):
        name = item.get("name")
        arguments = item.get("arguments", item.get("input", ""))
    else:
        name = item_type.removesuffix("_call")
        arguments = _as_json(_payload(item))
    function = {"name": name, "arguments": arguments}
    return {"id": call_id_of(item), "type": "function", "function": function}


def reply_blocks(item: Item) -> list[Any]:
    """Gives the blocks for a part of a reply: words, reasoning, or work that the provider ran."""
    item_type = type_of(item)
    if item_type == "message":
        content = item.get("content") or []
        if isinstance(content, str):
            return [{"type": "output_text", "text": content}]
        return list(content) if isinstance(content, list | tuple) else [content]
    if item_type == "reasoning":
        return _thinking_in(item) or [item]
    if item_type == "compaction":
        return [{"type": "compaction", "encrypted_content": item.get("encrypted_content")}]
    if item_type == "image_generation_call":
        return [{"type": "input_image", "image_url": f"data:image/png;base64,{item.get('result')}"}]
    if item_type in ("file_search_call", "web_search_call") and not item.get("results"):
        # Sized as reasoning is, and no part of the reply's identity: many apps resend only its text.
        return [{"type": "reasoning", "content": _unmarkable_blocks("hosted_call", item)}]
    if item_type == "mcp_list_tools":
        return [{"type": "hosted_call", "text": _as_json(_payload(item))}]
    return _unmarkable_blocks("hosted_call", item)


def output_content(item: Item) -> Any:
    """Gives the content of the tool message for an output."""
    output = item.get("output")
    if type_of(item) in FUNCTION_OUTPUTS:
        return output
    if type_of(item) == "computer_call_output" and isinstance(output, Mapping):
        return [{**_without_nulls(output), "type": "input_image"}]
    return _unmarkable_blocks("tool_output", item)


def state_blocks(item: Item) -> list[Any]:
    """Gives the blocks for an item that loads tools or changes a setting."""
    return [{"type": "state", "text": f"{type_of(item)} {_as_json(_payload(item))}"}]


def _thinking_in(reasoning: Item) -> list[Any]:
    """Finds Claude's thinking where the Agents SDK keeps it for a Chat model."""
    kept = reasoning.get("provider_data")
    return list(blocks_of(kept.get("thinking_blocks"))) if isinstance(kept, Mapping) else []


def _unmarkable_blocks(block_type: str, item: Item) -> list[Any]:
    """Gives an item's values as text, under a type of block that takes no cache mark."""
    values = list(_values_in(_payload(item)))
    images = [value for value in values if isinstance(value, Mapping)]
    text = "\n".join(value for value in values if isinstance(value, str))
    return [{"type": block_type, "text": text}, *images] if text else images


def _values_in(value: object) -> Iterator[str | Item]:
    """Goes through the values in JSON, whatever the order of its keys. Base64 is never text."""
    if isinstance(value, Mapping) and str(value.get("type")) in ATTACHMENT_TYPES - {"image"}:
        yield value
    elif isinstance(value, Mapping):
        for key in sorted(value):
            yield from _values_in(value[key])
    elif isinstance(value, list):
        for each in value:
            yield from _values_in(each)
    elif isinstance(value, str) and value.startswith("data:image/"):
        yield {"type": "input_image", "image_url": value}
    elif value != "":
        yield str(value)


def _payload(item: Item) -> dict[str, Any]:
    return _without_nulls({key: item[key] for key in item if key not in _BOOKKEEPING})


def _without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_without_nulls(each) for each in value if each is not None]
    return value


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True, default=str)
