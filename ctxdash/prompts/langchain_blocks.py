"""LangChain's content blocks, restated in the providers' forms that we read."""

from collections.abc import Mapping
from typing import Any

from ctxdash.prompts.cache_marks import MARK_FIELDS
from ctxdash.prompts.responses_content import reply_blocks

# A reply lists these again in its `tool_calls`.
_CALL_TYPES = {"custom_tool_call", "function_call", "invalid_tool_call", "tool_call", "tool_use"}
_MEDIA_TYPES = {"audio": "input_audio", "video": "video_url"}


def provider_block(block: Any) -> Any:
    """Restates one block. Gives None for one that only repeats a tool call."""
    if not isinstance(block, Mapping):
        return {"type": "text", "text": block}
    block_type = str(block.get("type"))
    if block_type == "non_standard":
        return provider_block(block.get("value"))
    if block_type in _CALL_TYPES:
        return None
    return {**_restated(block, block_type), **marks_of(block.get("extras")), **marks_of(block)}


def marks_of(holder: object) -> dict[str, Any]:
    """Gives the cache marks on a block or a tool, by their fields."""
    if not isinstance(holder, Mapping):
        return {}
    return {field: holder[field] for field in MARK_FIELDS if holder.get(field)}


def _restated(block: Mapping[str, Any], block_type: str) -> Mapping[str, Any]:
    extras = block.get("extras") or {}
    if block_type == "reasoning" and extras.get("signature"):  # Claude's, as a standard block.
        return _thinking(block.get("reasoning"), extras["signature"])
    if block_type == "reasoning":
        return {**extras, **block}
    if block_type == "reasoning_content" and isinstance(block[block_type], Mapping):  # Bedrock's.
        return _thinking(block[block_type].get("text"), block[block_type].get("signature"))
    if block_type == "image" and block.get("base64"):
        url = f"data:{block.get('mime_type')};base64,{block['base64']}"
        return {"type": "image_url", "image_url": {"url": url}}
    if block_type in _MEDIA_TYPES:
        return {**block, "type": _MEDIA_TYPES[block_type]}
    if block_type == "image_generation_call":
        return reply_blocks(block)[0]
    if block_type == "custom_tool_call_output":
        return {"type": "tool_output", "text": str(block.get("output") or "")}
    return block


def _thinking(text: object, signature: object) -> dict[str, Any]:
    return {"type": "thinking", "thinking": text, "signature": signature}
