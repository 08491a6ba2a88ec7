"""Logs the embedding calls that pass through the gateway. They belong to no conversation."""

from dataclasses import replace

from django.db import transaction

from ctxdash.formats import Entry
from ctxdash.formats.fields import listed
from ctxdash.formats.provider_usage import ReportedUsage
from ctxdash.prompts.breakdown import Breakdown
from ctxdash.prompts.tokens import count_text
from ctxdash.providers.usage import Status, Usage
from ctxdash.services.erasure import ErasureGuard
from ctxdash.services.ingest.recording import Recorder
from ctxdash.services.live.calls import LiveCall
from ctxdash.services.projects import locked
from ctxdash.store.models import Call, Conversation


def record_embedding(call: LiveCall, entry: Entry) -> None:
    """Stores the call in the pool of its day and user, by which retention and erasure find it."""
    [logged] = entry.calls
    sizes = Breakdown()
    usage = logged.raw_usage if isinstance(logged.raw_usage, dict) else {}
    total = usage.get("total_tokens")
    if logged.reported and logged.reported.has_input:
        logged.reported = replace(logged.reported, has_output=True)  # There is none to report.
    elif type(total) is int and total > 0:  # Some give only this.
        cost = logged.reported.cost if logged.reported else None
        logged.reported = ReportedUsage(Usage(total), has_input=True, has_output=True, cost=cost)
    elif logged.status != Status.ERROR:
        sizes = Breakdown(new=_estimate(call.request.fields.get("input")))
    with transaction.atomic():
        recorder = Recorder(locked(call.project))
        if not ErasureGuard(recorder.project, call.started_at).reason_for(entry):
            recorder.record_aside(_pool_for(call), entry, Call.Purpose.EMBEDDING, sizes)


def _estimate(given: object) -> int:
    """Counts the tokens of an `input`: a text or a list of token ids, or a list of either."""
    tokens = 0
    for item in listed(given):
        if isinstance(item, str):
            tokens += count_text(item)
        else:
            tokens += len(listed(item))
    return tokens


def _pool_for(call: LiveCall) -> Conversation:
    at = call.started_at
    user_digest = call.project.digest(f"pool {call.user}".encode())
    pool, _created = Conversation.with_tests.update_or_create(
        project=call.project,
        name=f"embeddings-{at:%Y-%m-%d}-{user_digest[:12]}",
        defaults={"last_call_at": at},
        create_defaults={"is_pool": True, "started_at": at, "last_call_at": at},
    )
    return pool
