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
    """Its blocks have no `type`."""
    if {"modelId", "inferenceConfig", "toolConfig"} & request.keys():
        return True
    blocks = [b for m in objects(request.get("messages")) for b in objects(m.get("content"))]
    return bool(blocks) and not any("type" in block for block in blocks)


def is_body(body: Mapping[str, Any]) -> bool:
    return "stopReason" in body or "message" in mapping(body.get("output"))


def is_stream(events: list[dict[str, Any]]) -> bool:
    return any(_EVENTS & event.keys() or _exception(event) for event in events)


def as_chat(request: Mapping[str, Any]) -> Mapping[str, Any]:
    specs = (
        mapping(t.get("toolSpec")) for t in objects(mapping(request.get("toolConfig")).get("tools"))
    )
    tools = [{**s, "parameters": mapping(s.get("inputSchema")).get("json")} for s in specs if s]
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
    texts: defaultdict[str, list[str]] = defaultdict(list)
    calls, closing, status, error = {}, dict[str, Any](), Status.ABORTED, None
    for event in events:
        block = mapping(event.get("contentBlockStart") or event.get("contentBlockDelta"))
        index, delta = str(block.get("contentBlockIndex")), mapping(block.get("delta"))
        if call := mapping(mapping(block.get("start")).get("toolUse")):
            calls[index] = call
        texts[index].append(
            str(delta.get("text") or mapping(delta.get("toolUse")).get("input") or "")
        )
        closing |= mapping(event.get("metadata"))
        status = Status.OK if "messageStop" in event else status
        if name := _exception(event):
            status, error = Status.ERROR, {"code": name, **mapping(event[name])}
            break
    joined = {index: "".join(pieces) for index, pieces in texts.items()}
    content = [
        {"toolUse": {**calls[i], "input": t}} if i in calls else {"text": t}
        for i, t in joined.items()
    ]
    outcome = read_body({**closing, "output": {"message": {"content": content}}})
    outcome.status, outcome.error = status, error
    return outcome


def _exception(event: Mapping[str, Any]) -> str:
    return next((name for name in event if name.endswith("Exception")), "")


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    return {**message, "content": _blocks(message.get("content"))}


def _blocks(content: object) -> list[Any]:
    return [block for each in listed(content) if (block := _block(each))]


def _block(block: object) -> object:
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
        source = mapping(media.get("source"))
        kind, data = "image" if "image" in block else "file", source.get("bytes") or str(source)
        return source.get("text") or {"type": kind, "source": {"data": data}}
    if cited := mapping(block.get("citationsContent")):
        return "".join(str(part.get("text") or "") for part in objects(cited.get("content")))
    if "json" in block:
        return json_text(block["json"])
    return block.get("text") or mapping(mapping(block.get("guardContent")).get("text")).get("text")
