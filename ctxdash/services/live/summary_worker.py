"""Runs a summary job: asks the summary model, and stores its answer or plans another try."""

import time
from datetime import timedelta

from django.db import OperationalError, transaction
from django.utils import timezone

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.tokens import truncate
from ctxdash.providers.client import CallFailed
from ctxdash.services import jobs
from ctxdash.services.live.summaries import add_version
from ctxdash.services.own_calls import THINKING_TOKENS, OwnCall, make_call
from ctxdash.services.projects import locked
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Call, Conversation, Project, SummaryJob
from ctxdash.trim.model_summary import summary_request

_RETRY_SECONDS = (5, 30, 120)  # Between tries, unless the provider asks for longer.
_MAX_RETRY_SECONDS = 600
_EXPIRY = timedelta(hours=6)
_MAX_ATTEMPTS = 10  # Counting those whose worker was killed.
_PERMANENT_STATUSES = (400, 401, 402, 403, 404, 413, 422)
_SAVE_TRIES = 5
_ERASED_TEXT = {"previous": "", "transcript": ""}  # A job that has ended keeps no user's text.


def run_summary(pk: int) -> None:
    """Runs the job, unless another worker has it."""
    if lease := jobs.claim(SummaryJob, pk):
        lease.carry_out(_write_summary)
        ended = SummaryJob.objects.filter(pk=pk).exclude(state__in=SummaryJob.UNFINISHED)
        ended.update(**_ERASED_TEXT)


def _write_summary(lease: jobs.Lease[SummaryJob]) -> None:
    job = lease.job
    if job.created_at < timezone.now() - _EXPIRY or job.attempts > _MAX_ATTEMPTS:
        raise jobs.GaveUp(gettext_noop("The summary expired before a worker could write it."))
    project = job.conversation.project
    if not project.active.rollout_pct:
        lease.write(state=job.State.CANCELLED, notices=[])
        return
    call = _ask_model(project, job)
    for tries_left in reversed(range(_SAVE_TRIES)):  # The answer is paid for, and only in memory.
        try:
            _save_call(lease, project, call)
            return
        except OperationalError:
            if not tries_left:
                raise
            time.sleep(1)


def _ask_model(project: Project, job: SummaryJob) -> OwnCall:
    try:
        route = Upstreams(project).route(job.model)
    except NoUpstream as error:
        raise jobs.GaveUp(
            gettext_noop("The summary failed. %(error)s") % {"error": error}
        ) from None
    messages = summary_request(job.previous, job.transcript, job.max_tokens)
    request = {"model": job.model, "messages": messages}
    call = make_call(route, request, job.max_tokens + THINKING_TOKENS)
    if call.was_cut_short and not call.failure:
        call.failure = CallFailed(gettext_noop("the model's answer was cut off or filtered"))
    return call


@transaction.atomic
def _save_call(lease: jobs.Lease[SummaryJob], project: Project, call: OwnCall) -> None:
    """Logs the call and, if the job is still this worker's, stores what came of it."""
    locked(project)
    job = lease.job
    conversation = Conversation.objects.filter(pk=job.conversation_id).first()
    if conversation is None:  # It has been erased.
        return
    call.log(conversation, Call.Purpose.SUMMARY)
    if not lease.is_still_ours():
        return
    if call.failure:
        _retry_or_fail(lease, call.failure)
    else:
        add_version(conversation, text=truncate(call.text, 2 * job.max_tokens), **job.folding)
        lease.write(state=job.State.DONE, notices=[], **_ERASED_TEXT)


def _retry_or_fail(lease: jobs.Lease[SummaryJob], failure: CallFailed) -> None:
    job = lease.job
    if job.failures >= len(_RETRY_SECONDS) or failure.status in _PERMANENT_STATUSES:
        notice = gettext_noop(
            "The summary failed: %(failure)s. It won't be tried again for an hour."
        ) % {"failure": failure}
        lease.write(state=job.State.FAILED, notices=[notice], **_ERASED_TEXT)
        return
    seconds = min(_MAX_RETRY_SECONDS, max(_RETRY_SECONDS[job.failures], failure.retry_after))
    lease.write(
        state=job.State.QUEUED,
        failures=job.failures + 1,
        notices=[
            gettext_noop("The summary failed: %(failure)s. It will be tried again.")
            % {"failure": failure}
        ],
        heartbeat=timezone.now() + timedelta(seconds=seconds),
    )
