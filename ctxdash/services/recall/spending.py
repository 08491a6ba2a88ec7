"""A run's calls to models: under its cap, patient with rate limits, and never paid for twice."""

import uuid
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from ctxdash.formats.request import read_request
from ctxdash.lib.numbers import money
from ctxdash.providers.pricing import Tariff
from ctxdash.providers.usage import Usage
from ctxdash.recall import Outcome, grade
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.jobs import GaveUp, Lease
from ctxdash.services.own_calls import OwnCall, make_call
from ctxdash.services.projects import locked
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Call, Conversation, RecallRun, Reply

WAITS = (1, 2, 4, 8, 16, 32)  # Seconds, unless the provider asks for longer.
_LONGEST_WAIT = 120
_FAILURES_IN_A_ROW = 6
_TOKENIZER_MARGIN = 1.5  # Other vendors count more tokens than we do.


def spent_on(run: RecallRun) -> Decimal:
    calls = Call.objects.filter(conversation=run.log_id) if run.log_id else Call.objects.none()
    return calls.aggregate(spent=Sum("cost_usd", default=0))["spent"] or Decimal(0)


def tariff_of(model: str) -> Tariff | None:
    return PriceBook().quote(model, "", timezone.now()).tariff


class SpendingCapReached(GaveUp):
    """The next call could have cost more than the run has left."""


@dataclass(frozen=True, kw_only=True)
class ReplyKey:
    """The fields that tell one of a run's replies from another."""

    scenario: int
    policy: int
    is_summary: bool
    number: int  # Which repeat, or which of the trial's summaries.


class SpendingCapCaller:
    """Makes a run's calls to models under its spending cap, and stores their replies."""

    def __init__(self, lease: Lease[RecallRun]) -> None:
        self._lease = lease
        self._run = lease.job
        self._upstreams = Upstreams(self._run.project)
        self._failures = 0

    def reply(self, key: ReplyKey, request: dict[str, Any], max_tokens: int) -> Reply:
        """Returns the stored reply, or else calls the model. Raises GaveUp if it keeps failing."""
        if paid := self._run.replies.filter(**asdict(key)).first():
            return paid
        for wait in (*WAITS, None):
            call = self._call(request, max_tokens)
            if wait is None or not call.failure or not call.failure.may_pass:
                break
            self._lease.sleep(min(_LONGEST_WAIT, max(wait, call.failure.retry_after)))
        reply = self._store(key, call)
        # A prompt that is refused, as too long, says nothing of the next cell's.
        is_refused_again = call.failure and call.failure.status == 400 and key.number > 0
        if not reply.fault:
            self._failures = 0
        elif not is_refused_again:
            self._failures += 1
        is_hopeless = call.failure and (call.failure.may_pass or call.failure.status in (401, 404))
        if is_hopeless or self._failures >= _FAILURES_IN_A_ROW:
            raise GaveUp(f"Calls to {request['model']} keep failing: {reply.fault}.")
        return reply

    def _call(self, request: dict[str, Any], max_tokens: int) -> OwnCall:
        self._lease.write()
        self._check_cap(request, max_tokens)
        try:
            return make_call(self._upstreams.endpoint(request["model"]), request, max_tokens)
        except NoUpstream as error:
            raise GaveUp(str(error)) from None

    def _check_cap(self, request: dict[str, Any], max_tokens: int) -> None:
        if (cap := self._run.cap_usd) is None or not (tariff := tariff_of(request["model"])):
            return
        messages, tools = read_request(request)
        tokens = (tools.tokens + sum(message.tokens for message in messages)) * _TOKENIZER_MARGIN
        most = tariff.cost(Usage(int(tokens), max_tokens))
        if spent_on(self._run) + most > cap:
            raise SpendingCapReached(
                f"The next call could have passed the spending cap of {money(cap)}."
            )

    @transaction.atomic
    def _store(self, key: ReplyKey, call: OwnCall) -> Reply:
        """Stores a call's reply, even if the run was cancelled meanwhile: it has been paid for."""
        locked(self._run.project)  # First, as an erasure does, or the two can deadlock.
        row = call.log(self._log(), Call.Purpose.RECALL)
        fields: dict[str, Any] = {"call": row, "text": call.text, "fault": str(call.failure or "")}
        if not key.is_summary:
            scenario = self._run.scenarios[key.scenario]
            fields["outcome"] = Outcome.FAILED if call.failure else grade(scenario, call.text)
        return self._run.replies.get_or_create(**asdict(key), defaults=fields)[0]

    def _log(self) -> Conversation:
        """Returns the test conversation that holds the run's calls, made on first use."""
        run = self._run
        now = timezone.now()
        run.refresh_from_db(fields=["log"])
        if run.log is None:
            run.log = Conversation.with_tests.create(
                project=run.project,
                name=f"recall-{run.pk}-{uuid.uuid4().hex[:8]}",
                is_test=True,
                started_at=now,
                last_call_at=now,
            )
            run.save(update_fields=["log"])
        return run.log
