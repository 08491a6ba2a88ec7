"""Calls that ctxdash itself makes, for a summary or a recall test, and their rows in the log."""

import uuid
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from ctxdash.formats import Entry, Identities, read_entry
from ctxdash.formats.fields import objects
from ctxdash.lib.db_text import storable
from ctxdash.providers.client import CallFailed, Endpoint, ask
from ctxdash.providers.usage import Status
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.ingest.recording import Recorder
from ctxdash.store.models import Call, Conversation

# A reasoning model spends its output on thinking first.
THINKING_TOKENS = 1500


@dataclass
class OwnCall:
    entry: Entry
    text: str = ""
    failure: CallFailed | None = None
    was_cut_short: bool = False

    def log(self, conversation: Conversation, purpose: str) -> Call:
        """In a transaction, with whatever else is kept of the reply."""
        return Recorder(conversation.project).record_aside(conversation, self.entry, purpose)


def make_call(endpoint: Endpoint, request: dict[str, Any], max_tokens: int) -> OwnCall:
    record = {
        "id": f"ctxdash-{uuid.uuid4().hex}",
        "timestamp": timezone.now().isoformat(),
        "url": endpoint.url,
        "request": request,
    }
    try:
        body, latency_ms = ask(endpoint, request, max_tokens)
        entry = _read(record | {"response": body, "latency_ms": latency_ms})
    except CallFailed as failure:
        error = {"error": {"code": failure.code or "failed"}}
        refused = {"status": failure.status if 400 <= failure.status < 600 else None}
        return OwnCall(_read(record | refused | {"response": error}), failure=failure)
    [call] = entry.calls
    said = "\n".join(call.reply.texts) if call.reply and call.status == Status.OK else ""
    book, now = PriceBook(), timezone.now()
    if not book.quote(call.model, call.provider, now).tariff:  # Or else a cap couldn't count it.
        call.model = request["model"]
    if text := storable(said.rpartition("</think>")[2].partition("<think>")[0]).strip():
        endings = {str(choice.get("finish_reason")) for choice in objects(body.get("choices"))}
        return OwnCall(entry, text, was_cut_short=bool(endings & {"length", "content_filter"}))
    return OwnCall(entry, failure=CallFailed("the model gave no text"))


def _read(record: dict[str, Any]) -> Entry:
    try:
        return read_entry(record, Identities())
    except (ValueError, RecursionError):
        raise CallFailed("the endpoint's answer can't be read") from None
