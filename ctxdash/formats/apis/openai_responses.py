"""OpenAI's Responses API, and those that imitate it."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import mapping, objects
from ctxdash.formats.price_modifiers import PriceDetails, known_details
from ctxdash.lib.db_text import label
from ctxdash.prompts.responses_items import as_messages
from ctxdash.providers.usage import Status

_UNFINISHED = ("queued", "in_progress", "cancelled")


def is_request(request: Mapping[str, Any]) -> bool:
    return "messages" not in request and bool({"input", "previous_response_id"} & request.keys())


def is_body(body: Mapping[str, Any]) -> bool:
    return body.get("object") == "response" or isinstance(body.get("output"), list)


def is_stream(events: list[dict[str, Any]]) -> bool:
    return any(str(event.get("type")).startswith("response.") for event in events)


def as_chat(request: Mapping[str, Any]) -> Mapping[str, Any]:
    given = request.get("input")
    instructions = request.get("instructions")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    # A role of its own, as a chained call doesn't inherit it.
    opening = [{"role": "instructions", "content": instructions}] if instructions else []
    return {**request, "messages": opening + as_messages(items)}


def read_body(body: Mapping[str, Any]) -> ParsedResponse:
    messages = as_messages(objects(body.get("output")))
    replies = (message for message in messages if message.get("role") == "assistant")
    response = ParsedResponse(
        reply=next(replies, None),
        raw_usage=body.get("usage"),
        model=label(body.get("model")),
        response_id=label(body.get("id")),
        created=body.get("created_at"),
        service_tier=label(body.get("service_tier")),
        price_details=_searches(body),
        is_chainable=True,
    )
    if body.get("error") or body.get("status") == "failed":
        response.status = Status.ERROR
        response.error = body.get("error")
    elif body.get("status") in _UNFINISHED:
        response.status = Status.ABORTED
        response.error = {"code": body["status"]}
    return response


def _searches(body: Mapping[str, Any]) -> PriceDetails:
    """Counts the billed searches: as reported, or else by the items. Opening a page is free."""
    items = [item for item in objects(body.get("output")) if item.get("status") != "failed"]
    web_searches = mapping(mapping(body.get("tool_usage")).get("web_search")).get("num_requests")
    if web_searches is None:
        actions = [mapping(item.get("action")) for item in _of_type(items, "web_search_call")]
        web_searches = sum(action.get("type", "search") == "search" for action in actions)
    storage_searches = len(_of_type(items, "file_search_call"))
    return known_details({"web_searches": web_searches, "storage_searches": storage_searches})


def read_events(events: list[dict[str, Any]]) -> ParsedResponse:
    snapshots = [event["response"] for event in events if isinstance(event.get("response"), dict)]
    body = snapshots[-1] if snapshots else {"status": "in_progress"}
    items = [event.get("item") for event in _of_type(events, "response.output_item.done")]
    response = read_body({**body, "output": body.get("output") or items})
    if response.reply is None:  # It was cut off before any item was done.
        deltas = _of_type(events, "response.output_text.delta")
        if text := "".join(str(event.get("delta") or "") for event in deltas):
            response.reply = {"role": "assistant", "content": text}
    for event in _of_type(events, "error"):
        response.status = Status.ERROR
        response.error = mapping(event.get("error")) or event
    return response


def _of_type(events: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [event for event in events if event.get("type") == kind]
