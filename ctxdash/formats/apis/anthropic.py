"""Responses of Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ctxdash.formats.apis.streams import latest_usage
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import mapping, objects
from ctxdash.lib.db_text import label
from ctxdash.lib.json_depth import parse_json
from ctxdash.providers.usage import Status


class _StreamedBlock(NamedTuple):
    start: Mapping[str, Any]
    deltas: list[Mapping[str, Any]]


def is_body(body: Mapping[str, Any]) -> bool:
    return body.get("type") == "message" or ("content" in body and "choices" not in body)


def is_stream(events: list[dict[str, Any]]) -> bool:
    return any(event.get("type") == "message_start" for event in events)


def read_body(body: Mapping[str, Any]) -> ParsedResponse:
    return ParsedResponse(
        reply={"role": "assistant", "content": body.get("content")},
        raw_usage=body.get("usage"),
        model=label(body.get("model")),
        response_id=label(body.get("id")),
        service_tier=label(mapping(body.get("usage")).get("service_tier")),
    )


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    start = next((event for event in events if event.get("type") == "message_start"), {})
    response = read_body(mapping(start.get("message")))
    response.status = Status.ABORTED
    blocks: dict[str, _StreamedBlock] = {}
    for event in events:
        kind = event.get("type")
        index = str(event.get("index"))
        if kind == "content_block_start":
            blocks[index] = _StreamedBlock(mapping(event.get("content_block")), deltas=[])
        elif kind == "content_block_delta" and index in blocks:
            blocks[index].deltas.append(mapping(event.get("delta")))
        elif kind in ("message_delta", "message_stop"):
            response.raw_usage = latest_usage(response.raw_usage, event.get("usage"))
            response.status = Status.OK
        elif kind == "error":
            response.status = Status.ERROR
            response.error = event.get("error")
            break
    response.reply = {
        "role": "assistant",
        "content": [_join_block(block.start, block.deltas) for block in blocks.values()],
    }
    return response


def _join_block(start: Mapping[str, Any], deltas: list[Mapping[str, Any]]) -> dict[str, Any]:
    block = dict(start)
    for name in ("text", "thinking"):
        if name in block:
            block[name] = "".join(str(part.get(name) or "") for part in [start, *deltas])
    for delta in deltas:  # These deltas hold whole values.
        if delta.get("type") == "signature_delta":
            block["signature"] = delta.get("signature")
        elif delta.get("type") == "compaction_delta":
            block |= {name: value for name, value in delta.items() if name != "type"}
        elif delta.get("type") == "citations_delta":
            block["citations"] = [*objects(block.get("citations")), delta.get("citation")]
    if arguments := "".join(str(delta.get("partial_json") or "") for delta in deltas):
        try:
            block["input"] = parse_json(arguments)
        except ValueError:
            block["input"] = arguments
    return block
