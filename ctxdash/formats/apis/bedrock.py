"""Amazon Bedrock's Converse API."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import json_text, listed, mapping, objects
from ctxdash.lib.db_text import label
from ctxdash.providers.usage import Status

_EVENTS = {"messageStart", "contentBlockDelta", "messageStop"}


def is_request(request: Mapping[str, Any]) -> bool:
    """Knows a request by its own fields, or by content blocks that have no `type`."""
    if {"modelId", "inferenceConfig", "toolConfig"} & request.keys():
        return True
    messages = objects(request.get("messages"))
    blocks = [block for message in messages for block in objects(message.get("content"))]
    return bool(blocks) and not any("type" in block for block in blocks)


def is_body(body: Mapping[str, Any]) -> bool:
    return "stopReason" in body or "message" in mapping(body.get("output"))


def is_stream(events: list[dict[str, Any]]) -> bool:
    return any(_EVENTS & event.keys() or _exception_name(event) for event in events)


def as_chat(request: Mapping[str, Any]) -> Mapping[str, Any]:
    tools = []
    for tool in objects(mapping(request.get("toolConfig")).get("tools")):
        if spec := mapping(tool.get("toolSpec")):
            tools.append({**spec, "parameters": mapping(spec.get("inputSchema")).get("json")})
    return {
        "model": request.get("modelId") or request.get("model"),
        "system": _blocks(request.get("system")),
        "messages": [_message(message) for message in objects(request.get("messages"))],
        "tools": tools or request.get("tools"),
    }


def read_body(body: Mapping[str, Any]) -> ParsedResponse:
    reply = mapping(mapping(body.get("output")).get("message"))
    return ParsedResponse(
        reply=_message(reply) | {"role": "assistant"},
        raw_usage=body.get("usage"),
        service_tier=label(mapping(body.get("serviceTier")).get("type")),
        latency_ms=mapping(body.get("metrics")).get("latencyMs"),
    )


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    status = Status.ABORTED
    error = None
    metadata: dict[str, Any] = {}
    block_events = []
    for event in events:
        block_events.append(
            mapping(event.get("contentBlockStart") or event.get("contentBlockDelta"))
        )
        metadata |= mapping(event.get("metadata"))
        if "messageStop" in event:
            status = Status.OK
        if name := _exception_name(event):
            status = Status.ERROR
            error = {"code": name, **mapping(event[name])}
            break
    content = _join_blocks(block_events)
    response = read_body({**metadata, "output": {"message": {"content": content}}})
    response.status = status
    response.error = error
    return response


def _join_blocks(block_events: list[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Joins the starts and deltas of a stream into content blocks."""
    pieces: defaultdict[str, list[str]] = defaultdict(list)
    tool_calls = {}
    for event in block_events:
        index = str(event.get("contentBlockIndex"))
        if tool_call := mapping(mapping(event.get("start")).get("toolUse")):
            tool_calls[index] = tool_call
        delta = mapping(event.get("delta"))
        piece = delta.get("text") or mapping(delta.get("toolUse")).get("input") or ""
        pieces[index].append(str(piece))
    blocks: list[dict[str, Any]] = []
    for index in pieces:
        text = "".join(pieces[index])
        if index in tool_calls:
            blocks.append({"toolUse": {**tool_calls[index], "input": text}})
        else:
            blocks.append({"text": text})
    return blocks


def _exception_name(event: Mapping[str, Any]) -> str:
    return next((name for name in event if name.endswith("Exception")), "")


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    return {**message, "content": _blocks(message.get("content"))}


def _blocks(content: object) -> list[Any]:
    return [block for each in listed(content) if (block := _block(each))]


def _block(block: object) -> object:
    """Restates a content block in Anthropic's form, or as plain text."""
    if not isinstance(block, Mapping) or "type" in block:
        return block
    if call := mapping(block.get("toolUse")):
        return {**call, "type": "tool_use", "id": call.get("toolUseId")}
    if result := mapping(block.get("toolResult")):
        return {
            "type": "tool_result",
            "tool_use_id": result.get("toolUseId"),
            "content": _blocks(result.get("content")),
        }
    if media := mapping(block.get("image") or block.get("document") or block.get("video")):
        return _media_block("image" if "image" in block else "file", mapping(media.get("source")))
    if reasoning := mapping(block.get("reasoningContent")):
        return _thinking_block(reasoning)
    if cited := mapping(block.get("citationsContent")):
        return "".join(str(part.get("text") or "") for part in objects(cited.get("content")))
    if "json" in block:
        return json_text(block["json"])
    return block.get("text") or mapping(mapping(block.get("guardContent")).get("text")).get("text")


def _thinking_block(reasoning: Mapping[str, Any]) -> dict[str, Any]:
    if redacted := reasoning.get("redactedContent"):
        return {"type": "redacted_thinking", "data": redacted}
    thought = mapping(reasoning.get("reasoningText"))
    return {
        "type": "thinking",
        "thinking": thought.get("text"),
        "signature": thought.get("signature"),
    }


def _media_block(kind: str, source: Mapping[str, Any]) -> object:
    if text := source.get("text"):
        return text
    return {"type": kind, "source": {"data": source.get("bytes") or str(source)}}
