"""Gemini's own API, in its REST spelling or its SDK's."""

from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_snake

from ctxdash.formats.apis.streams import latest_usage
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import json_text, listed, mapping, objects
from ctxdash.lib.db_text import label
from ctxdash.providers.usage import Status


def _get(holder: object, name: str) -> Any:
    return mapping(holder).get(name) or mapping(holder).get(to_snake(name))


def is_request(request: Mapping[str, Any]) -> bool:
    return "contents" in request


def is_body(body: Mapping[str, Any]) -> bool:
    return any(_get(body, name) for name in ("candidates", "usageMetadata", "promptFeedback"))


def is_stream(events: list[dict[str, Any]]) -> bool:
    return any(map(is_body, events))


def as_chat(request: Mapping[str, Any]) -> Mapping[str, Any]:
    options = {**mapping(request.get("config")), **request}
    messages = [message_of(content) for content in listed(request["contents"])]
    if system := _get(options, "systemInstruction"):
        messages.insert(0, message_of(system) | {"role": "system"})
    declared = (
        objects(_get(tool, "functionDeclarations")) for tool in listed(options.get("tools"))
    )
    tools = [
        {**each, "parameters": each.get("parameters") or _get(each, "parametersJsonSchema")}
        for group in declared
        for each in group
    ]
    return {"model": request.get("model"), "messages": messages, "tools": tools}


def message_of(content: object) -> dict[str, Any]:
    parts = listed(mapping(content).get("parts", content))
    role = "assistant" if mapping(content).get("role") in ("model", "assistant") else "user"
    return {"role": role, "content": [block for part in parts if (block := block_of(part))]}


def block_of(part: object) -> object:
    if not isinstance(part, Mapping):
        return part
    if call := mapping(_get(part, "functionCall")):
        return {
            "type": "tool_use",
            "id": call.get("name"),
            "name": call.get("name"),
            "input": call.get("args") or {},
        }
    if result := mapping(_get(part, "functionResponse")):
        return {
            "type": "tool_result",
            "tool_use_id": result.get("name"),
            "content": json_text(result.get("response")),
        }
    if media := mapping(_get(part, "inlineData") or _get(part, "fileData")):
        is_image = str(_get(media, "mimeType")).startswith("image")
        return {"type": "image" if is_image else "file", "source": dict(media)}
    if code := mapping(_get(part, "executableCode") or _get(part, "codeExecutionResult")):
        return code.get("code") or code.get("output")
    return None if part.get("thought") else part.get("text")


def read_body(body: Mapping[str, Any]) -> ParsedResponse:
    outcome = read_events([dict(body)])
    outcome.status = Status.OK if outcome.status == Status.ABORTED else outcome.status
    return outcome


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    outcome, blocks = ParsedResponse(status=Status.ABORTED), list[Any]()
    for event in events:
        outcome.raw_usage = latest_usage(outcome.raw_usage, _get(event, "usageMetadata"))
        outcome.model = label(_get(event, "modelVersion")).removeprefix("models/") or outcome.model
        outcome.response_id = label(_get(event, "responseId")) or outcome.response_id
        outcome.created = outcome.created or _get(event, "createTime")
        for candidate in objects(event.get("candidates"))[:1]:
            for block in message_of({"parts": _get(candidate.get("content"), "parts")})["content"]:
                joins = isinstance(block, str) and blocks and isinstance(blocks[-1], str)
                blocks.append(blocks.pop() + block if joins else block)
            outcome.status = Status.OK if _get(candidate, "finishReason") else outcome.status
        blocked = _get(_get(event, "promptFeedback"), "blockReason")
        if event.get("error") or blocked:
            outcome.status, outcome.error = Status.ERROR, event.get("error") or {"code": blocked}
            break
    outcome.reply = {"role": "assistant", "content": blocks} if blocks else None
    outcome.service_tier = label(_get(outcome.raw_usage, "serviceTier"))
    return outcome
