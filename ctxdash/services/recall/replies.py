"""A run's replies from models, stored so that none is paid for twice."""

from dataclasses import asdict, dataclass
from typing import Any

from django.db import transaction

from ctxdash.recall import Outcome, grade
from ctxdash.services.jobs import Lease
from ctxdash.services.own_calls import OwnCall
from ctxdash.services.projects import locked
from ctxdash.services.spending import CappedCaller
from ctxdash.store.models import Call, RecallRun, Reply


@dataclass(frozen=True, kw_only=True)
class ReplyKey:
    """The fields that tell one of a run's replies from another."""

    scenario: int
    policy: int
    is_summary: bool
    number: int  # Which repeat, or which of the trial's summaries.


class ReplyCaller:
    """Makes a run's calls to models under its spending cap, and stores their replies."""

    def __init__(self, lease: Lease[RecallRun]) -> None:
        self._run = lease.job
        self._caller = CappedCaller(lease, Call.Purpose.RECALL)

    def reply(self, key: ReplyKey, request: dict[str, Any], max_tokens: int) -> Reply:
        """Returns the stored reply, or else calls the model. Raises GaveUp if it keeps failing."""
        if paid := self._run.replies.filter(**asdict(key)).first():
            return paid
        call = self._caller.call(request, max_tokens)
        reply = self._store(key, call)
        self._caller.note_outcome(request["model"], call.failure, is_repeat=key.number > 0)
        return reply

    @transaction.atomic
    def _store(self, key: ReplyKey, call: OwnCall) -> Reply:
        """Stores a call's reply, even if the run was cancelled meanwhile: it has been paid for."""
        locked(self._run.project)
        row = self._caller.log(call)
        fields: dict[str, Any] = {"call": row, "text": call.text, "fault": str(call.failure or "")}
        if not key.is_summary:
            scenario = self._run.scenarios[key.scenario]
            fields["outcome"] = Outcome.FAILED if call.failure else grade(scenario, call.text)
        return self._run.replies.get_or_create(**asdict(key), defaults=fields)[0]
