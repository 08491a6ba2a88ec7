"""The output files of OpenAI's Batch API, of its imitations, and of Anthropic's Message Batches."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.call_record import read_call_record
from ctxdash.formats.entry import Entry, Identities, Skipped
from ctxdash.formats.fields import decoded, mapping
from ctxdash.lib.db_text import label
from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.modifiers import BATCH


def is_batch_line(value: Mapping[str, Any]) -> bool:
    if "custom_id" not in value or "request" in value or "messages" in value:
        return False
    if response := value.get("response"):
        return "body" in mapping(response) or "status_code" in mapping(response)
    return bool(value.keys() & {"error", "result", "body", "params"})


def read_batch_line(line: Mapping[str, Any], identities: Identities) -> Entry | Skipped:
    """Reads a line as a call at batch prices. The output doesn't hold the request."""
    if "body" in line or "params" in line:
        return Skipped(gettext_noop("a batch's request; its usage is in the batch's output"))
    response = mapping(line.get("response"))
    body = mapping(decoded(response.get("body") or mapping(line.get("result")).get("message")))
    has_failed = not str(response.get("status_code") or 200).startswith("2") or body.get("error")
    if not body or (has_failed and not body.get("usage")):
        return Skipped(gettext_noop("a batch's request that failed or expired, and wasn't billed"))
    if "data" in body or "results" in body:  # Embeddings, images and moderations.
        return Skipped(gettext_noop("not a chat call"))
    record = {"id": line.get("id") or body.get("id"), "response": body}
    entry = read_call_record(record, identities)
    [call] = entry.calls
    call.service_tier = BATCH
    call.provider_ids = tuple(
        filter(None, map(label, (body.get("id"), response.get("request_id"))))
    )
    return entry
