"""A rehearsal's course: planned, priced beforehand, and carried out by a worker or the command."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from ctxdash.lib.i18n import _
from ctxdash.providers.usage import Usage
from ctxdash.rehearsal import judge
from ctxdash.rehearsal.comparison import Pair, Prompt
from ctxdash.services import jobs
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.jobs import Lease
from ctxdash.services.projects import locked
from ctxdash.services.rehearsal.asking import Asker
from ctxdash.services.rehearsal.histories import KeptConversation, TextGone
from ctxdash.services.rehearsal.sample import Sample, draw_sample
from ctxdash.services.rehearsal.trimming import TRIMMED_FIELDS, trim_sampled
from ctxdash.services.spending import CostEstimate, requeue
from ctxdash.store.models import Project, Rehearsal, RehearsalAnswer, RehearsedCall
from ctxdash.trim import Policy

DEFAULT_CALLS = 100
MOST_CALLS = 2000
DEFAULT_ANSWER_TOKENS = 4000
_JUDGE_PROMPT_TOKENS = 600  # Its instructions, and a usual last message.


class NothingToRehearse(Exception):
    """No logged call can be asked again under the policy. The message says why."""


@dataclass
class PlannedRehearsal:
    rehearsal: Rehearsal  # Not yet saved.
    sample: Sample

    @property
    def estimate(self) -> CostEstimate:
        """Prices it with no caching, answers as long as the logged ones, and every pair judged."""
        answers = []
        verdicts = []
        for drawn in self.sample.calls:
            output = min(drawn.call.output_tokens, self.rehearsal.max_answer_tokens)
            sizes = (drawn.full_tokens, drawn.full_tokens, drawn.trimmed_tokens)
            answers += [Usage(round(size * drawn.call.scale), output) for size in sizes]
            if self.rehearsal.judge_model:
                verdict = Usage(_JUDGE_PROMPT_TOKENS + 2 * output, judge.VERDICT_TOKENS)
                verdicts += [verdict] * len(Pair)
        total = CostEstimate()
        total.add(self.rehearsal.model, answers)
        total.add(self.rehearsal.judge_model, verdicts)
        return total


def plan_rehearsal(project: Project, policy: Policy, calls: int, **fields: Any) -> PlannedRehearsal:
    """Draws the sample. `fields` are the rehearsal's own. Raises NothingToRehearse."""
    if not policy.spec.trims:
        raise NothingToRehearse(_("This policy sends the whole history: there is no cut to try."))
    fields.setdefault("max_answer_tokens", DEFAULT_ANSWER_TOKENS)
    rehearsal = Rehearsal(project=project, policy_definition=policy.as_dict(), **fields)
    sample = draw_sample(project, policy, calls, longest=PriceBook().input_limit(rehearsal.model))
    if not sample.has_text:
        raise NothingToRehearse(
            _(
                "A rehearsal needs kept text, and no conversation has all of its own. Turn on "
                "Keep text for the project, and import the logs again."
            )
        )
    if not sample.calls and sample.too_long:
        raise NothingToRehearse(
            _("Every call that this policy would cut is too long for {0}.", rehearsal.model)
        )
    if not sample.calls:
        raise NothingToRehearse(_("This policy would cut none of the calls whose text is kept."))
    return PlannedRehearsal(rehearsal, sample)


@transaction.atomic
def start_rehearsal(planned: PlannedRehearsal) -> Rehearsal:
    """Saves a planned rehearsal for a worker to take, without what has been erased meanwhile."""
    rehearsal = planned.rehearsal
    drawn_from = {drawn.call.conversation_id for drawn in planned.sample.calls}
    conversations = locked(rehearsal.project).conversations.filter(pk__in=drawn_from)
    remaining = set(conversations.values_list("pk", flat=True))
    calls = [
        RehearsedCall(
            rehearsal=rehearsal,
            conversation_id=drawn.call.conversation_id,
            call_key=drawn.call.key,
            number=drawn.number,
            ranges=drawn.call.ranges,
            toolset_id=drawn.call.toolset_id,
        )
        for drawn in planned.sample.calls
        if drawn.call.conversation_id in remaining
    ]
    rehearsal.sampled = len(calls)
    rehearsal.too_long = planned.sample.too_long
    rehearsal.heartbeat = timezone.now()
    rehearsal.save()
    RehearsedCall.objects.bulk_create(calls, batch_size=100)
    return rehearsal


@transaction.atomic
def resume_rehearsal(rehearsal: Rehearsal, cap: Decimal | None) -> None:
    """Queues it again. Requests that failed are made again; those that were answered are not."""
    if not requeue(rehearsal, cap):
        return
    answers = RehearsalAnswer.objects.filter(rehearsed__rehearsal=rehearsal)
    failed = answers.exclude(fault="")
    rehearsal.calls.filter(pk__in=failed.values("rehearsed")).update(comparison=None)
    failed.delete()
    # These are trimmed anew, since a summary may hold what a newer redaction pattern hides.
    answered = answers.filter(question=Prompt.TRIMMED).values("rehearsed")
    rehearsal.calls.exclude(pk__in=answered).update(trimmed=None, is_fine=None, marked_by="")


def run_rehearsal(pk: int) -> None:
    """Carries out a rehearsal, unless another process holds it."""
    if lease := jobs.claim(Rehearsal, pk):
        lease.carry_out(carry_on)


def carry_on(lease: Lease[Rehearsal], on_progress: Callable[[], object] = lambda: None) -> None:
    """Rehearses the calls in the order drawn, so that one that stops early is still spread out."""
    rehearsal = lease.job
    asker = Asker(lease)
    for pk in list(rehearsal.calls.filter(comparison__isnull=True).values_list("pk", flat=True)):
        with suppress(TextGone, RehearsedCall.DoesNotExist):
            _trim_its_conversation(lease, rehearsal.calls.get(pk=pk))
            rehearsed = rehearsal.calls.get(pk=pk)
            kept = KeptConversation(rehearsal.project, rehearsed.conversation_id)
            if comparison := asker.rehearse(rehearsed, kept):
                with transaction.atomic():
                    lease.write()  # If it was resumed meanwhile, the call is to be trimmed anew.
                    rehearsal.calls.filter(pk=pk).update(comparison=comparison.dump())
        on_progress()


def _trim_its_conversation(lease: Lease[Rehearsal], rehearsed: RehearsedCall) -> None:
    """Trims all the sampled calls of its conversation at once, unless that has been done.

    Redaction changes sizes a little, so the library may leave whole a call that replay cut.
    That one leaves the sample: it would agree for no merit of the policy's.
    """
    if rehearsed.trimmed is not None:
        return
    rehearsal = lease.job
    untrimmed = rehearsal.calls.filter(trimmed__isnull=True)
    sampled = list(untrimmed.filter(conversation=rehearsed.conversation_id))
    trim_sampled(rehearsed.conversation, rehearsal.policy, sampled, on_call=lease.check)
    uncut = [each.pk for each in sampled if each.trimmed is None]
    with transaction.atomic():
        locked(rehearsal.project)
        lease.write(sampled=F("sampled") - len(uncut), uncut=F("uncut") + len(uncut))
        rehearsal.calls.filter(pk__in=uncut).delete()
        cut = [each for each in sampled if each.trimmed is not None]
        RehearsedCall.objects.bulk_update(cut, TRIMMED_FIELDS, batch_size=20)
