"""The typed blocks that make up a message's content: text, images, thinking and so on."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ctxdash.prompts.cache_marks import MARK_FIELDS

Block = Mapping[str, Any]

REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning"}
IMAGE_TYPES = {"image", "image_url", "input_image", "computer_screenshot"}
_FILE_TYPES = {
    "file",
    "input_file",
    "document",
    "document_url",
    "audio_url",
    "input_audio",
    "video_url",
}
ATTACHMENT_TYPES = IMAGE_TYPES | _FILE_TYPES

# The types of block that a `tool_reference` stands in, and the field that leads to it.
_HOLDERS_OF_REFERENCES = {
    "tool_search_tool_result": "content",
    "tool_search_tool_search_result": "tool_references",
    "tool_addition": "tool",
    "compaction": "tool_changes",
}

_OPAQUE_FIELDS = {*MARK_FIELDS, "data", "signature", "encrypted_content", "encrypted_index"}


def blocks_of(content: object) -> Iterator[Block]:
    """Yields content as blocks, whether it is a string, one block or a list."""
    parts = content if isinstance(content, list | tuple) else [content]
    for part in parts:
        if hasattr(part, "model_dump"):
            yield part.model_dump()
        elif isinstance(part, Mapping):
            yield part
        elif part is not None and part != "":
            yield {"type": "text", "text": str(part)}


def is_signed_block(block: Any) -> bool:
    """Tells whether a block is Claude's thinking: in Anthropic's form, LiteLLM's or OpenRouter's."""
    fields = block if isinstance(block, Mapping) else getattr(block, "__dict__", {})
    if str(fields.get("format")).startswith("anthropic"):
        return True
    if fields.get("type") == "redacted_thinking":
        return True
    return fields.get("type") == "thinking" and bool(fields.get("signature"))


def is_compaction_block(block: Block) -> bool:
    """Tells whether a block replaces all before it. One with no content failed, and doesn't."""
    if block.get("type") != "compaction":
        return False
    return block.get("content") is not None or block.get("encrypted_content") is not None


def tools_loaded_by(block: Block) -> tuple[str, ...]:
    """Names the deferred tools that one of Anthropic's blocks brings into the prompt.

    OpenAI's `tool_search_output` holds the tools themselves, and so is counted like any text.
    """
    block_type = block.get("type")
    if block_type == "tool_reference":
        return (str(block.get("tool_name") or block.get("name")),)
    inner = block.get(_HOLDERS_OF_REFERENCES.get(str(block_type), ""))
    if not inner:
        return ()
    return tuple(name for each in blocks_of(inner) for name in tools_loaded_by(each))


def without_cache_mark(block: Block) -> Block:
    return {key: value for key, value in block.items() if key not in MARK_FIELDS}


def readable_json(block: Block) -> str:
    """Writes a block as JSON, without its signatures and encoded data."""
    return compact_json(_without_opaque_fields(block))


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _without_opaque_fields(value: object) -> object:
    if isinstance(value, Mapping):
        return {
            key: _without_opaque_fields(item)
            for key, item in value.items()
            if key not in _OPAQUE_FIELDS
        }
    if isinstance(value, list):
        return [_without_opaque_fields(item) for item in value]
    return value
