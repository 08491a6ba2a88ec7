"""A conversation's rolling summary: asked for after a reply, written by a worker, kept in versions."""

import time
from bisect import bisect_right
from datetime import timedelta
from typing import Any

from django.db import OperationalError, transaction
from django.utils import timezone

from ctxdash.lib.db_text import storable
from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.tokens import truncate
from ctxdash.providers.client import CallFailed
from ctxdash.services import jobs
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.live.trimming import LiveTrim
from ctxdash.services.own_calls import THINKING_TOKENS, OwnCall, make_call
from ctxdash.services.projects import locked
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Call, Conversation, Project, SummaryJob, SummaryVersion, TrimState
from ctxdash.trim.model_summary import summary_request, transcript_of

WAITS = (5, 30, 120)  # Seconds between tries, unless the provider asks for longer.
REST_AFTER_FAILURE = timedelta(hours=1)
_LONGEST_WAIT = 600
_EXPIRY = timedelta(hours=6)
_MOST_ATTEMPTS = 10  # Counting those whose worker was killed.
_FOLD_TOKENS = 30_000  # In one job, where the summary model's limit is unknown.
_HOPELESS = (400, 401, 403, 404, 413, 422)
_MOST_UNUSED = 2
_SAVE_TRIES = 5
_UNUSED = gettext_noop(
    "Summaries are paused for an hour: the app keeps changing the history that they stand for."
)
_ERASED = {"previous": "", "transcript": ""}


def keep_state(conversation: Conversation, trim: LiveTrim) -> None:
    state = trim.trimmer.state
    if trim.summarises and not trim.summary_model and state.folded_turns > trim.folded_before:
        turn = trim.trimmer.request.turn
        text = storable(trim.placeholders.hide(state.summary.text))
        folding = _folding(trim, state.folded_turns, turn)
        trim.summary_number = _add_version(conversation, text=text, **folding).number
    if trim.has_new_state:
        TrimState.objects.update_or_create(conversation=conversation, defaults=trim.sealed())


def ask_for_summary(
    conversation: Conversation, trim: LiveTrim, *, turn_is_over: bool
) -> SummaryJob | None:
    """A turn early if it can be, so that the next request finds it ready."""
    policy, turn, folded = trim.policy, trim.trimmer.request.turn, trim.trimmer.state.folded_turns
    turns, due_turn = trim.trimmer.wanted_turns, turn
    ahead = min(turn + 1 - policy.max_turns, turn)
    if turn_is_over and turn + 1 - folded > policy.summary_at and ahead > turns:
        turns, due_turn = ahead, turn + 1
    if not trim.summary_model or turns <= folded:
        return None
    last = SummaryJob.objects.filter(conversation=conversation).first()
    if not _may_start(conversation, trim, last):
        return None
    unused = last.unused_before + 1 if last and not trim.summary_number else 0
    if last and last.state == last.State.DONE and unused >= _MOST_UNUSED:
        last.state, last.notices, last.heartbeat = last.State.FAILED, [_UNUSED], timezone.now()
        last.save()
        return None
    in_use = conversation.summaries.filter(number=trim.summary_number).first()
    turns = _as_far_as_fits(trim, folded, turns)
    outline = trim.trimmer.request.outline
    messages = trim.history.parsed[outline.turn_start(folded) : outline.turn_start(turns)]
    transcript = transcript_of(
        (m for m in messages if m.kind != Kind.SYSTEM), trim.placeholders.hide
    )
    SummaryJob.objects.filter(conversation=conversation).delete()
    return SummaryJob.objects.create(
        conversation=conversation,
        previous=in_use.text if in_use else "",
        unused_before=unused,
        transcript=storable(transcript),
        max_tokens=policy.summary_max_tokens,
        **_folding(trim, turns, due_turn),
    )


def _may_start(conversation: Conversation, trim: LiveTrim, job: SummaryJob | None) -> bool:
    if job and job.is_unfinished:
        return False
    if job and job.state == job.State.FAILED and job.thresholds == trim.thresholds:
        return job.heartbeat < timezone.now() - REST_AFTER_FAILURE
    newest = conversation.summaries.first()
    is_unused = newest and newest.number != trim.summary_number
    return not (
        newest and is_unused and newest.thresholds == trim.thresholds and trim.covers(newest)
    )


def _as_far_as_fits(trim: LiveTrim, folded: int, turns: int) -> int:
    limit = PriceBook().input_limit(trim.summary_model)
    outline, room = trim.trimmer.request.outline, limit // 2 if limit else _FOLD_TOKENS

    def tokens(stop: int) -> int:
        return outline.history_tokens(outline.turn_start(folded), outline.turn_start(stop))

    return folded + max(1, bisect_right(range(folded + 1, turns + 1), room, key=tokens))


def _folding(trim: LiveTrim, turns: int, due_turn: int) -> dict[str, Any]:
    return {
        "turns": turns,
        "digest": trim.digest_of(turns),
        "due_turn": due_turn,
        "thresholds": trim.thresholds,
        "model": trim.summary_model,
    }


def run_summary(pk: int) -> None:
    if lease := jobs.claim(SummaryJob, pk):
        lease.carry_out(_write)
        ended = SummaryJob.objects.filter(pk=pk).exclude(state__in=SummaryJob.UNFINISHED)
        ended.update(**_ERASED)


def _write(lease: jobs.Lease[SummaryJob]) -> None:
    job = lease.job
    if job.created_at < timezone.now() - _EXPIRY or job.attempts > _MOST_ATTEMPTS:
        raise jobs.GaveUp(gettext_noop("The summary expired before a worker could write it."))
    project = job.conversation.project
    if not project.active.rollout_pct:
        lease.write(state=job.State.CANCELLED, notices=[])
        return
    try:
        endpoint = Upstreams(project).endpoint(job.model)
    except NoUpstream as error:
        raise jobs.GaveUp(f"The summary failed. {error}") from None
    messages = summary_request(job.previous, job.transcript, job.max_tokens)
    request = {"model": job.model, "messages": messages}
    call = make_call(endpoint, request, job.max_tokens + THINKING_TOKENS)
    if call.was_cut_short and not call.failure:
        call.failure = CallFailed("the model's answer was cut off or filtered")
    for tries_left in reversed(range(_SAVE_TRIES)):  # It is paid for, and only in memory.
        try:
            _save(lease, project, call)
            break
        except OperationalError:
            if not tries_left:
                raise
            time.sleep(1)


@transaction.atomic
def _save(lease: jobs.Lease[SummaryJob], project: Project, call: OwnCall) -> None:
    locked(project)
    for conversation in Conversation.objects.filter(pk=lease.job.conversation_id):  # Unless erased.
        call.log(conversation, Call.Purpose.SUMMARY)
        if lease.is_still_ours():
            _end(lease, conversation, call)


def _end(lease: jobs.Lease[SummaryJob], conversation: Conversation, call: OwnCall) -> None:
    job, failure = lease.job, call.failure
    if failure is None:
        _add_version(conversation, text=truncate(call.text, 2 * job.max_tokens), **job.folding)
        lease.write(state=job.State.DONE, notices=[], **_ERASED)
    elif job.failures >= len(WAITS) or failure.status in _HOPELESS:
        notice = f"The summary failed: {failure}. It won't be tried again for an hour."
        lease.write(state=job.State.FAILED, notices=[notice], **_ERASED)
    else:
        wait = min(_LONGEST_WAIT, max(WAITS[job.failures], failure.retry_after))
        lease.write(
            state=job.State.QUEUED,
            failures=job.failures + 1,
            notices=[f"The summary failed: {failure}. It will be tried again."],
            heartbeat=timezone.now() + timedelta(seconds=wait),
        )


@transaction.atomic
def restore(version: SummaryVersion) -> SummaryVersion:
    """As a new version. A job under way would build on the one that is being replaced."""
    conversation = version.conversation
    locked(conversation.project)
    forget_job(conversation)
    fields = version.folding | {"text": version.text, "restored_from": version.number}
    return _add_version(conversation, **fields)


def forget_job(conversation: Conversation) -> None:
    """The next call asks for a summary anew."""
    SummaryJob.objects.filter(conversation=conversation).delete()


def _add_version(conversation: Conversation, **fields: Any) -> SummaryVersion:
    state, _ = TrimState.objects.get_or_create(conversation=conversation)
    state.newest_summary += 1
    state.save(update_fields=["newest_summary"])
    return conversation.summaries.create(number=state.newest_summary, **fields)
