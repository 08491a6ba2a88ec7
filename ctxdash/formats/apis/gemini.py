"""Gemini's own API, in its REST spelling or its SDK's."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic.alias_generators import to_snake

from ctxdash.formats.apis.streams import latest_usage
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import json_text, listed, mapping, objects
from ctxdash.lib.db_text import label
from ctxdash.providers.usage import Status

_BILL_GROUNDING_BY_THE_PROMPT = ("gemini-1", "gemini-2")  # Later ones bill each query.
_in_snake_case = cache(to_snake)  # Every body of any API is asked for the same few names.


def _get(holder: object, name: str) -> Any:
    """Returns a field by its camel-case name, or by the same in snake case."""
    return mapping(holder).get(name) or mapping(holder).get(_in_snake_case(name))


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
    tools = []
    for tool in listed(options.get("tools")):
        for function in objects(_get(tool, "functionDeclarations")):
            parameters = function.get("parameters") or _get(function, "parametersJsonSchema")
            tools.append({**function, "parameters": parameters})
    return {"model": request.get("model"), "messages": messages, "tools": tools}


def message_of(content: object) -> dict[str, Any]:
    parts = listed(mapping(content).get("parts", content))
    role = "assistant" if mapping(content).get("role") in ("model", "assistant") else "user"
    return {"role": role, "content": [block for part in parts if (block := block_of(part))]}


def block_of(part: object) -> object:
    """Restates a part as a block in Anthropic's form, or as plain text. A thought becomes None."""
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
    response = read_events([dict(body)])
    if response.status == Status.ABORTED:  # A whole body needs no finishReason.
        response.status = Status.OK
    return response


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    response = ParsedResponse(status=Status.ABORTED)
    blocks: list[Any] = []
    queries: set[str] = set()
    for event in events:
        response.raw_usage = latest_usage(response.raw_usage, _get(event, "usageMetadata"))
        response.model = (
            label(_get(event, "modelVersion")).removeprefix("models/") or response.model
        )
        response.response_id = label(_get(event, "responseId")) or response.response_id
        response.created = response.created or _get(event, "createTime")
        if candidates := objects(event.get("candidates")):
            _append_parts(blocks, _get(candidates[0].get("content"), "parts"))
            searched = _get(_get(candidates[0], "groundingMetadata"), "webSearchQueries")
            queries.update(str(query) for query in listed(searched) if query)
            if _get(candidates[0], "finishReason"):
                response.status = Status.OK
        blocked = _get(_get(event, "promptFeedback"), "blockReason")
        if event.get("error") or blocked:
            response.status = Status.ERROR
            response.error = event.get("error") or {"code": blocked}
            break
    response.reply = {"role": "assistant", "content": blocks} if blocks else None
    response.service_tier = label(_get(response.raw_usage, "serviceTier"))
    if queries:
        is_by_the_prompt = response.model.startswith(_BILL_GROUNDING_BY_THE_PROMPT)
        response.price_details = {"web_searches": 1 if is_by_the_prompt else len(queries)}
    return response


def _append_parts(blocks: list[Any], parts: object) -> None:
    """Adds an event's parts to the reply, joining text to the text before it."""
    for block in message_of({"parts": parts})["content"]:
        if isinstance(block, str) and blocks and isinstance(blocks[-1], str):
            blocks[-1] += block
        else:
            blocks.append(block)
