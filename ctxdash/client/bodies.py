"""Reads and changes a request as an app gives it to a provider's SDK."""

from collections.abc import Iterator, Mapping
from typing import Any

from ctxdash.prompts.messages import Kind, read_messages
from ctxdash.providers.apis import Api
from ctxdash.trim import Result
from ctxdash.trim.copies import field_of
from ctxdash.trim.forms import form_of

Body = Mapping[str, Any]


def with_lists(request: Body) -> dict[str, Any]:
    """Makes a list of each iterator, which the SDKs take and which reading would use up."""
    return {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in request.items()
    }


def history_field(request: Body) -> str:
    return "messages" if "messages" in request else "input"


def history_of(request: Body) -> list[Any]:
    history = request.get(history_field(request)) or []
    if isinstance(history, str):
        return [{"role": "user", "content": history}]
    return list(history)


def fields_of(request: Body) -> dict[str, Any]:
    """Gives the fields that the provider will see, among them those of the SDK's `extra_body`."""
    fields = {**request, **(request.get("extra_body") or {})}
    fields.pop("extra_body", None)
    return fields


def api_of(request: Body) -> Api | None:
    """Names the API where the request's fields tell it."""
    if history_field(request) == "input":
        return Api.RESPONSES
    return Api.MESSAGES if request.get("system") else None


def is_held_by_the_provider(request: Body) -> bool:
    """Tells whether the request holds only what is new, and the provider all that came before."""
    fields = fields_of(request)
    thread = fields.get("thread")
    if isinstance(thread, Mapping) and thread.get("type") == "continue":
        return True
    return bool(fields.get("previous_response_id") or fields.get("conversation"))


def asks_for_compaction(request: Body) -> bool:
    last_types = [field_of(item, "type") for item in history_of(request)[-1:]]
    return "compaction_trigger" in last_types or bool(fields_of(request).get("compaction"))


def opening_of(request: Body) -> str:
    """Hashes the history's first message that is not the system's."""
    history = history_of(request)[:20]
    chat = form_of(history, api_of(request) or Api.CHAT).as_chat(history)
    for message in read_messages(chat):
        if message.kind != Kind.SYSTEM:
            return message.fingerprint[:8].hex()
    return ""


def trimmed(request: Body, result: Result) -> dict[str, Any]:
    """Gives the request to send. A field that doesn't change holds the app's own object."""
    sent = dict(request)
    if result.messages != history_of(request):
        sent[history_field(request)] = result.messages
    for name, value in result.request.items():
        if name in (request.get("extra_body") or {}):
            sent["extra_body"] = {**sent["extra_body"], name: value}
        else:
            sent[name] = value
    return sent
