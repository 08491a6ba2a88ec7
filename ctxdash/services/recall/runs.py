"""Recall runs: planned, priced beforehand, and carried out by a worker or the command."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from decimal import Decimal
from functools import partial
from itertools import count, product
from typing import Any, NamedTuple

from django.db import OperationalError, transaction
from django.db.models import Q
from django.utils import timezone

from ctxdash.embeddings import configured_embedder
from ctxdash.prompts.messages import read_messages
from ctxdash.prompts.tokens import count_text
from ctxdash.providers.usage import Usage
from ctxdash.recall import Played, Scenario, play
from ctxdash.services import jobs
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.jobs import Lease
from ctxdash.services.own_calls import THINKING_TOKENS
from ctxdash.services.projects import locked
from ctxdash.services.recall.columns import effect_of, without_cache
from ctxdash.services.recall.replies import ReplyCaller, ReplyKey
from ctxdash.services.recall.scenarios import suite_of
from ctxdash.services.spending import CostEstimate, requeue
from ctxdash.store.models import Project, RecallRun, Trial
from ctxdash.trim import Policy
from ctxdash.trim.model_summary import summary_request, transcript_of
from ctxdash.trim.summarizing import Summarize

DEFAULT_REPEATS = 3
MOST_REPEATS = 20
_ANSWER_TOKENS = 300
_USUAL_ANSWER_TOKENS = 50
_FREE_RUNS_KEPT = 20


def new_run(
    project: Project, scenarios: Sequence[Scenario], policies: Sequence[Policy], **fields: Any
) -> RecallRun:
    """Returns an unsaved run. Full history is always there, as the control."""
    trimming = [without_cache(policy) for policy in policies if policy.spec.trims]
    # Policies that would trim alike are tried once.
    by_effect = {effect_of(policy): policy for policy in trimming}
    return RecallRun(
        project=project,
        scenario_definitions=[scenario.as_dict() for scenario in scenarios],
        policy_definitions=[policy.as_dict() for policy in (Policy("full"), *by_effect.values())],
        **{"repeats": DEFAULT_REPEATS, **fields},
    )


@transaction.atomic
def start_run(run: RecallRun, *, from_suite: bool = False) -> RecallRun:
    """Saves a planned run for a worker to take, and deletes the project's oldest free runs."""
    if from_suite:  # An erasure may have taken a scenario since the run was planned.
        remaining = {scenario.name for scenario in suite_of(locked(run.project))}
        run.scenario_definitions = [
            definition for definition in run.scenario_definitions if definition["name"] in remaining
        ]
    free = run.project.recall_runs.filter(model="", summary_model="")
    ended = free.exclude(state__in=RecallRun.UNFINISHED).values_list("pk", flat=True)
    free.filter(pk__in=list(ended[_FREE_RUNS_KEPT:])).delete()
    run.heartbeat = timezone.now()
    run.save()
    names = [definition["name"] for definition in run.scenario_definitions]
    from_conversations = run.project.scenarios.filter(name__in=names, source__isnull=False)
    run.sources.set(from_conversations.values_list("source", flat=True))
    return run


@transaction.atomic
def resume_run(run: RecallRun, cap: Decimal | None) -> None:
    """Queues a run again. Calls that failed are made again; those that were answered are not."""
    if not requeue(run, cap):
        return
    failed = run.replies.exclude(fault="")
    for reply in failed.filter(is_summary=True):  # All that followed it was played without it.
        cell = {"scenario": reply.scenario, "policy": reply.policy}
        run.trials.filter(**cell).delete()
        run.replies.filter(Q(is_summary=False) | Q(number__gt=reply.number), **cell).delete()
    failed.delete()


def estimate(run: RecallRun) -> CostEstimate:
    """Prices a run beforehand, with no caching and with summaries as long as they may be."""
    if not run.model and not run.summary_model:
        return CostEstimate()
    answers: list[Usage] = []
    summaries: list[Usage] = []

    def stand_in(policy: Policy, previous: str, messages: list[Any]) -> str:
        request = _summary_request(policy, previous, messages)
        summaries.append(
            Usage(sum(count_text(m["content"]) for m in request), policy.summary_max_tokens)
        )
        return "word " * min(policy.summary_max_tokens, 4000)

    limit = PriceBook().input_limit(run.model)
    for scenario, policy in product(run.scenarios, run.policies):
        summarize = partial(stand_in, policy) if run.summary_model else None
        tokens = play(scenario, policy, summarize, input_limit=limit, probes=False).input_tokens
        if run.model:
            answers += [Usage(tokens, _USUAL_ANSWER_TOKENS)] * run.repeats
    total = CostEstimate()
    total.add(run.model, answers)
    total.add(run.summary_model, summaries)
    return total


class RunProgress(NamedTuple):
    """Each trial and each answer counts as one."""

    done: int
    total: int


def progress_of(run: RecallRun) -> RunProgress:
    trials = len(run.scenario_definitions) * len(run.policy_definitions)
    answers = trials * run.repeats if run.model else 0
    done = run.trials.count() + run.replies.filter(is_summary=False).count()
    return RunProgress(done=done, total=trials + answers)


def run_recall(pk: int) -> None:
    """Carries out a run, unless another process holds it."""
    if lease := jobs.claim(RecallRun, pk):
        lease.carry_out(carry_on)


def carry_on(lease: Lease[RecallRun], on_progress: Callable[[], object] = lambda: None) -> None:
    """Plays every trial and then asks the model, so that a run that stops has the free results."""
    run = lease.job
    caller = ReplyCaller(lease)
    played = set(run.trials.values_list("scenario", "policy"))
    for scenario, policy in product(range(len(run.scenarios)), range(len(run.policies))):
        if (scenario, policy) not in played:
            result = _play(run, caller, scenario, policy)
            with transaction.atomic():
                lease.write()
                run.trials.create(scenario=scenario, policy=policy, **asdict(result))
            on_progress()
    if not run.model:
        return
    for pk in list(run.trials.values_list("pk", flat=True)):
        trial = Trial.objects.get(pk=pk)
        for number in range(run.repeats):
            key = ReplyKey(
                scenario=trial.scenario, policy=trial.policy, is_summary=False, number=number
            )
            request = {"model": run.model, "messages": trial.prompt}
            caller.reply(key, request, _ANSWER_TOKENS + THINKING_TOKENS)
            on_progress()


def _play(run: RecallRun, caller: ReplyCaller, scenario: int, policy: int) -> Played:
    """Plays one trial, given the numbers of its scenario and policy in the run."""
    numbers = count()
    thresholds = run.policies[policy]

    def by_model(previous: str, messages: list[Any]) -> str:
        key = ReplyKey(scenario=scenario, policy=policy, is_summary=True, number=next(numbers))
        request = {
            "model": run.summary_model,
            "messages": _summary_request(thresholds, previous, messages),
        }
        try:
            return caller.reply(key, request, thresholds.summary_max_tokens + THINKING_TOKENS).text
        except OperationalError:  # The trimmer would take it for the summariser's failure.
            raise jobs.Stopped from None

    summarize: Summarize | None = by_model if run.summary_model else None
    limit = PriceBook().input_limit(run.model)
    return play(run.scenarios[scenario], thresholds, summarize, configured_embedder(), limit)


def _summary_request(policy: Policy, previous: str, messages: list[Any]) -> list[dict[str, str]]:
    transcript = transcript_of(read_messages(messages))
    return summary_request(previous, transcript, policy.summary_max_tokens)
