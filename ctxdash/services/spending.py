"""Jobs that pay for calls to models: priced beforehand, held under a cap, and resumable."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Sum
from django.utils import timezone

from ctxdash.formats.request import read_request
from ctxdash.lib.i18n import gettext_noop
from ctxdash.lib.numbers import money
from ctxdash.providers.apis import Api
from ctxdash.providers.client import CallFailed, Route
from ctxdash.providers.pricing import Tariff
from ctxdash.providers.usage import Usage
from ctxdash.services import jobs
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.jobs import GaveUp, Lease
from ctxdash.services.own_calls import OwnCall, make_call
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Call, Conversation, Job, RecallRun, Rehearsal

PaidJob = RecallRun | Rehearsal

DEFAULT_CAP = Decimal(5)
WAITS = (1, 2, 4, 8, 16, 32)  # Seconds, unless the provider asks for longer.
_LONGEST_WAIT = 120
_FAILURES_IN_A_ROW = 6
_TOKENIZER_MARGIN = 1.5  # Other vendors count more tokens than we do.
_TOOL_PROMPT_TOKENS = 800  # Anthropic adds instructions to a request with tools, and bills them.


def spent_on(job: PaidJob) -> Decimal:
    calls = Call.objects.filter(conversation=job.log_id) if job.log_id else Call.objects.none()
    return calls.aggregate(spent=Sum("cost_usd", default=0))["spent"] or Decimal(0)


def tariff_of(model: str) -> Tariff | None:
    return PriceBook().quote(model, "", timezone.now()).tariff


def requeue(job: PaidJob, cap: Decimal | None) -> bool:
    """Queues a job that has ended again, under that cap. Tells whether it had ended."""
    jobs.cancel_abandoned(type(job))
    ended = type(job).objects.filter(pk=job.pk).exclude(state__in=Job.UNFINISHED)
    return bool(
        ended.update(state=Job.State.QUEUED, notices=[], cap_usd=cap, heartbeat=timezone.now())
    )


@dataclass
class CostEstimate:
    calls: int = 0
    input_tokens: int = 0
    cost: Decimal = Decimal(0)
    unpriced: tuple[str, ...] = ()

    def add(self, model: str, usages: Sequence[Usage]) -> None:
        if not usages:
            return
        self.calls += len(usages)
        self.input_tokens += sum(usage.input_tokens for usage in usages)
        if tariff := tariff_of(model):
            self.cost += sum(map(tariff.cost, usages))
        elif model not in self.unpriced:
            self.unpriced += (model,)


class SpendingCapReached(GaveUp):
    """The next call could have cost more than the job has left."""


class CappedCaller:
    """Makes a job's calls to models under its spending cap, and is patient with rate limits."""

    def __init__(self, lease: Lease[Any], purpose: str) -> None:
        self._lease = lease
        self._job: PaidJob = lease.job
        self._purpose = purpose
        self._upstreams = Upstreams(self._job.project)
        self._failures = 0

    def call(self, request: dict[str, Any], max_tokens: int) -> OwnCall:
        """Calls the model, and tries again after a failure that may pass. Raises GaveUp."""
        for wait in (*WAITS, None):
            call = self._call_once(request, max_tokens)
            if wait is None or not call.failure or not call.failure.may_pass:
                break
            self._lease.sleep(min(_LONGEST_WAIT, max(wait, call.failure.retry_after)))
        return call

    def log(self, call: OwnCall) -> Call:
        """Charges the job for a call. Lock the project first, as an erasure does, or they deadlock."""
        return call.log(self._conversation(), self._purpose)

    def note_outcome(self, model: str, failure: CallFailed | None, *, is_repeat: bool) -> None:
        """Raises GaveUp if calls keep failing. `is_repeat` says that the prompt was sent before."""
        if failure is None:
            self._failures = 0
            return
        # A prompt that is refused, as too long, says nothing of the next one.
        if not (is_repeat and failure.status == 400):
            self._failures += 1
        is_hopeless = failure.may_pass or failure.status in (401, 402, 404)
        if is_hopeless or self._failures >= _FAILURES_IN_A_ROW:
            raise GaveUp(
                gettext_noop("Calls to %(model)s keep failing: %(failure)s.")
                % {"model": model, "failure": failure}
            )

    def _call_once(self, request: dict[str, Any], max_tokens: int) -> OwnCall:
        self._lease.write()
        try:
            route = self._upstreams.route(request["model"])
        except NoUpstream as error:
            raise GaveUp(str(error)) from None
        self._check_cap(route, request, max_tokens)
        return make_call(route, request, max_tokens)

    def _check_cap(self, route: Route, request: dict[str, Any], max_tokens: int) -> None:
        if (cap := self._job.cap_usd) is None or not (tariff := tariff_of(request["model"])):
            return
        messages, tools = read_request(request)
        tokens = (tools.tokens + sum(message.tokens for message in messages)) * _TOKENIZER_MARGIN
        if Api.MESSAGES in route.apis:
            tokens += _TOOL_PROMPT_TOKENS
        most = tariff.cost(Usage(int(tokens), max_tokens))
        if spent_on(self._job) + most > cap:
            raise SpendingCapReached(
                gettext_noop("The next call could have passed the spending cap of %(cap)s.")
                % {"cap": money(cap)}
            )

    def _conversation(self) -> Conversation:
        """Returns the test conversation that holds the job's calls, made on first use."""
        job = self._job
        now = timezone.now()
        job.refresh_from_db(fields=["log"])
        if job.log is None:
            job.log = Conversation.with_tests.create(
                project=job.project,
                name=f"{self._purpose}-{job.pk}-{uuid.uuid4().hex[:8]}",
                is_test=True,
                started_at=now,
                last_call_at=now,
            )
            job.save(update_fields=["log"])
        return job.log
