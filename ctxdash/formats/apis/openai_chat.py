"""Responses of OpenAI's Chat Completions and of the APIs that imitate it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ctxdash.formats.apis.streams import latest_usage
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import decoded, mapping, objects
from ctxdash.lib.db_text import clipped
from ctxdash.providers.usage import Status


@dataclass
class _StreamedToolCall:
    id: str = ""
    names: list[str] = field(default_factory=list)  # Some servers repeat it in each delta.
    argument_pieces: list[str] = field(default_factory=list)

    def add(self, function: Mapping[str, Any]) -> None:
        self.names.append(str(function.get("name") or ""))
        piece = function.get("arguments") or ""
        self.argument_pieces.append(piece if isinstance(piece, str) else json.dumps(piece))

    def is_followed_by(self, piece: Mapping[str, Any]) -> bool:
        """Tells whether a piece under this call's index begins another call.

        Some servers give every call the index 0. Others give each piece of one call a new id, but
        then only the first names the function.
        """
        function = mapping(piece.get("function"))
        if not function.get("name") or not any(self.names):
            return False
        if self.id and piece.get("id") and str(piece["id"]) != self.id:
            return True
        # With no id to go by, new arguments can't continue ones that are already whole.
        opens = str(function.get("arguments") or "").lstrip().startswith("{")
        return opens and isinstance(decoded("".join(self.argument_pieces)), dict)

    def joined(self) -> dict[str, Any]:
        name = max(self.names, key=len)
        return {"function": {"name": name, "arguments": "".join(self.argument_pieces)}}


def is_body(body: Mapping[str, Any]) -> bool:
    return any(body.get(name) for name in ("choices", "usage", "error", "done"))


def read_body(body: Mapping[str, Any]) -> ParsedResponse:
    body = _from_ollama(body, "message")
    response = ParsedResponse(raw_usage=body.get("usage"))
    _copy_envelope(response, body)
    if choices := objects(body.get("choices")):
        choice = choices[0]
        message = choice.get("message") or {"content": choice.get("text")}
        response.reply = {**mapping(message), "role": "assistant"}
        _copy_error(response, choice)
    return response


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    response = ParsedResponse(status=Status.ABORTED)
    deltas = []
    for event in (_from_ollama(each, "delta") for each in events):
        _copy_envelope(response, event)
        for usage in (event.get("usage"), mapping(event.get("x_groq")).get("usage")):
            response.raw_usage = latest_usage(response.raw_usage, usage)
        choices = objects(event.get("choices"))
        for choice in choices:
            response.raw_usage = latest_usage(response.raw_usage, choice.get("usage"))  # Moonshot
            _copy_error(response, choice)
            if not choice.get("index"):
                deltas.append(mapping(choice.get("delta")))
        if response.status == Status.ABORTED and _ends_the_reply(event, choices):
            response.status = Status.OK
    if deltas:
        response.reply = {
            "role": "assistant",
            "content": _join_text(deltas),
            "tool_calls": _join_tool_calls(deltas),
            **_signed_thinking(deltas),
        }
    return response


def _ends_the_reply(event: Mapping[str, Any], choices: list[dict[str, Any]]) -> bool:
    if choices:
        return any(choice.get("finish_reason") for choice in choices)
    return bool(event.get("usage"))


def _from_ollama(body: Mapping[str, Any], message_field: str) -> Mapping[str, Any]:
    """Restates a body or event of Ollama's own API. Any other is returned as it is."""
    if "done" not in body or "choices" in body:
        return body
    message = body.get("message") or {"content": body.get("response")}
    choice = {message_field: message, "finish_reason": "stop" if body["done"] else None}
    usage = {name: body[name] for name in ("prompt_eval_count", "eval_count") if name in body}
    return {**body, "choices": [choice], "usage": usage or None, "created": body.get("created_at")}


def _copy_envelope(response: ParsedResponse, body: Mapping[str, Any]) -> None:
    """Copies the fields that stand beside the choices into the response."""
    response.model = clipped(body.get("model")) or response.model
    response.response_id = clipped(body.get("id")) or response.response_id
    response.service_tier = clipped(body.get("service_tier")) or response.service_tier
    response.created = response.created or body.get("created")
    _copy_error(response, body)


def _copy_error(response: ParsedResponse, holder: Mapping[str, Any]) -> None:
    if holder.get("error") or holder.get("finish_reason") == "error":
        response.status = Status.ERROR
        response.error = holder.get("error") or response.error


def _join_text(deltas: list[Mapping[str, Any]]) -> str:
    pieces: list[object] = []
    for delta in deltas:
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, str):
            pieces.append(content)
        else:
            pieces += [block.get("text") for block in objects(content)]
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _signed_thinking(deltas: list[Mapping[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Keeps the pieces of Claude's thinking that hold a signature, as OpenRouter and LiteLLM send them."""
    signed = {}
    for name in ("reasoning_details", "thinking_blocks"):
        pieces = [piece for delta in deltas for piece in objects(delta.get(name))]
        if kept := [piece for piece in pieces if piece.get("signature") or piece.get("data")]:
            signed[name] = kept
    return signed


def _join_tool_calls(deltas: list[Mapping[str, Any]]) -> list[dict[str, Any]]:
    tool_calls: list[_StreamedToolCall] = []
    latest: dict[str, _StreamedToolCall] = {}  # By index.
    by_id: dict[tuple[str, str], _StreamedToolCall] = {}  # By index and id.
    index = ""  # A piece with no index and no id continues the last tool call.
    for piece in _tool_call_pieces(deltas):
        call_id = str(piece.get("id") or "")
        if piece.get("index") is not None:
            index = str(piece["index"])
        elif call_id:  # Some servers leave out the index and send each one whole.
            index = call_id
        tool_call = by_id.get((index, call_id)) or latest.get(index)
        if tool_call is None or tool_call.is_followed_by(piece):
            tool_call = _StreamedToolCall(call_id)
            tool_calls.append(tool_call)
            if call_id:
                by_id[index, call_id] = tool_call
        latest[index] = tool_call
        tool_call.add(mapping(piece.get("function")))
    return [tool_call.joined() for tool_call in tool_calls]


def _tool_call_pieces(deltas: list[Mapping[str, Any]]) -> list[dict[str, Any]]:
    pieces = []
    for delta in deltas:
        pieces += objects(delta.get("tool_calls"))
        if delta.get("function_call"):  # The older form.
            pieces.append({"function": delta["function_call"]})
    return pieces
