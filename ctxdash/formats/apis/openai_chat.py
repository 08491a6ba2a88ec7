"""Responses of OpenAI's Chat Completions and of the APIs that imitate it."""

import json
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.apis.streams import latest_usage
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import mapping, objects
from ctxdash.lib.db_text import clipped
from ctxdash.providers.usage import Status


def is_body(body: Mapping[str, Any]) -> bool:
    return any(body.get(name) for name in ("choices", "usage", "error", "done"))


def read_body(body: Mapping[str, Any]) -> ParsedResponse:
    body = _from_ollama(body, "message")
    outcome = ParsedResponse(raw_usage=body.get("usage"))
    _note_envelope(outcome, body)
    for choice in objects(body.get("choices"))[:1]:
        message = choice.get("message") or {"content": choice.get("text")}
        outcome.reply = {**mapping(message), "role": "assistant"}
        _note_error(outcome, choice)
    return outcome


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    outcome = ParsedResponse(status=Status.ABORTED)
    deltas = []
    for event in (_from_ollama(each, "delta") for each in events):
        _note_envelope(outcome, event)
        for usage in (event.get("usage"), mapping(event.get("x_groq")).get("usage")):
            outcome.raw_usage = latest_usage(outcome.raw_usage, usage)
        choices = objects(event.get("choices"))
        for choice in choices:
            outcome.raw_usage = latest_usage(outcome.raw_usage, choice.get("usage"))  # Moonshot
            _note_error(outcome, choice)
            if not choice.get("index"):
                deltas.append(mapping(choice.get("delta")))
        is_last = any(c.get("finish_reason") for c in choices) or (
            event.get("usage") and not choices
        )
        if is_last and outcome.status == Status.ABORTED:
            outcome.status = Status.OK
    outcome.reply = _join(deltas) if deltas else None
    return outcome


def _from_ollama(body: Mapping[str, Any], holder: str) -> Mapping[str, Any]:
    """Its own API, restated."""
    if "done" not in body or "choices" in body:
        return body
    message = body.get("message") or {"content": body.get("response")}
    choice = {holder: message, "finish_reason": "stop" if body["done"] else None}
    usage = {name: body[name] for name in ("prompt_eval_count", "eval_count") if name in body}
    return {**body, "choices": [choice], "usage": usage or None, "created": body.get("created_at")}


def _note_envelope(outcome: ParsedResponse, body: Mapping[str, Any]) -> None:
    outcome.model = clipped(body.get("model")) or outcome.model
    outcome.response_id = clipped(body.get("id")) or outcome.response_id
    outcome.service_tier = clipped(body.get("service_tier")) or outcome.service_tier
    outcome.created = outcome.created or body.get("created")
    _note_error(outcome, body)


def _note_error(outcome: ParsedResponse, holder: Mapping[str, Any]) -> None:
    if holder.get("error") or holder.get("finish_reason") == "error":
        outcome.status, outcome.error = Status.ERROR, holder.get("error") or outcome.error


def _join(deltas: list[Mapping[str, Any]]) -> dict[str, Any]:
    text: list[object] = []
    calls: dict[str, tuple[list[str], list[str]]] = {}
    key = ""
    for delta in deltas:
        content = delta.get("content") or delta.get("refusal")
        text += [content] if isinstance(content, str) else [b.get("text") for b in objects(content)]
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for call in objects(delta.get("tool_calls")) + legacy:
            # Some servers leave out the index and send each call whole, with its id.
            key = str(call["index"] if call.get("index") is not None else call.get("id") or key)
            names, arguments = calls.setdefault(key, ([], []))
            function = mapping(call.get("function"))
            names.append(str(function.get("name") or ""))
            given = function.get("arguments") or ""
            arguments.append(given if isinstance(given, str) else json.dumps(given))
    return {
        "role": "assistant",
        "content": "".join(part for part in text if isinstance(part, str)),
        "tool_calls": [
            {"function": {"name": max(names, key=len), "arguments": "".join(arguments)}}
            for names, arguments in calls.values()
        ],
    }
