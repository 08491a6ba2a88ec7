import json
import os
import signal
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.management import CommandError
from django.utils import timezone

from ctxdash.services import jobs
from ctxdash.services.rehearsal import runs
from ctxdash.services.rehearsal.latest import passed_policies
from ctxdash.services.upkeep import run_upkeep
from ctxdash.store.models import (
    Call,
    ModelPrice,
    Project,
    Rehearsal,
    RehearsalAnswer,
    RehearsedCall,
)
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy
from tests.builders import assistant, user
from tests.conftest import everything_stored
from tests.services.rehearsal.scripted import (
    WINDOW,
    answering,
    calling,
    needs_the_order,
    noisy,
    order_chat,
)
from tests.upstream import refusal


def test_a_model_that_needs_the_dropped_text_is_found_worse(chats, rehearse, provider, project):
    chats(12)
    report = rehearse()
    assert (report["verdict"], report["agreement"], report["full_agreement"]) == ("worse", 0, 1)
    assert (report["calls"], report["conversations"], len(provider.requests)) == (12, 12, 36)
    assert report["difference_95"][1] < 0
    assert report["disagreements"][0]["differs_in"] == ["tools", "arguments", "values"]
    assert passed_policies(project) == []


def test_the_same_model_passes_a_policy_that_keeps_what_it_needs(chats, rehearse, project):
    chats(35, small_talk=4)
    layered = ("--strategy", "layered", "--max-turns", "1", "--summary-at", "2", "--cache", "auto")
    report = rehearse("--calls", "35", "--min-agreement", "1", policy=layered)
    assert (report["verdict"], report["agreement"]) == ("no_worse", 1)
    assert passed_policies(project) == [Policy("layered", max_turns=1, summary_at=2)]


def test_a_model_that_is_merely_noisy_passes_until_a_later_rehearsal_fails(
    chats, rehearse, provider, project
):
    chats(40, small_talk=5)
    provider.answer = noisy(seed=1)
    report = rehearse("--calls", "160")
    assert report["verdict"] == "no_worse"
    assert 0.8 < report["agreement"] < 1
    assert 0.8 < report["full_agreement"] < 1
    assert passed_policies(project) == [Policy("window", max_turns=1)]
    provider.answer = needs_the_order
    rehearse("--calls", "10")
    assert passed_policies(project) == []


def test_prose_that_copies_nothing_is_no_evidence(chats, rehearse, provider):
    chats(35)
    provider.answer = lambda request: "I can't help with that."
    report = rehearse()
    assert (report["verdict"], report["agreement"]) == ("too_few_calls", None)
    assert report["nothing_to_compare"] == 35
    with pytest.raises(CommandError, match="No answers could be compared"):
        rehearse("--calls", "1", "--min-agreement", "0")


def test_the_sample_takes_from_every_conversation_before_it_takes_more(
    keeps_text, record, rehearse
):
    record(order_chat(0, small_talk=40), order_chat(1), order_chat(2, small_talk=1))
    rehearse("--calls", "4")
    drawn = Counter(RehearsedCall.objects.values_list("conversation__name", flat=True))
    assert drawn == {"chat-0": 3, "chat-1": 1}


def test_the_mark_sets_the_exit_code(chats, rehearse):
    chats(2)
    with pytest.raises(CommandError, match="0%, is below the mark of 90%") as caught:
        rehearse("--min-agreement", "0.9")
    assert caught.value.returncode == 1


@pytest.mark.parametrize(
    ("keep_text", "policy", "words"),
    [
        (False, WINDOW, "needs kept text"),
        (True, ("--strategy", "window"), "would cut none"),
        (True, ("--strategy", "full"), "no cut to try"),
    ],
)
def test_with_nothing_to_rehearse_it_says_why(record, rehearse, provider, keep_text, policy, words):
    Project.objects.update(keep_text=keep_text)
    record(order_chat(0))
    with pytest.raises(CommandError, match=words):
        rehearse(policy=policy)
    assert (provider.requests, Rehearsal.objects.count()) == ([], 0)


def test_calls_too_long_for_the_model_are_passed_over(chats, rehearse):
    chats(1, small_talk=30)
    ModelPrice.objects.create(model="small", input_rate=1, output_rate=1, input_limit=300)
    report = rehearse("--model", "small")
    assert max(RehearsedCall.objects.values_list("tokens_before", flat=True)) <= 300
    assert f"{29 - report['calls']} calls: never drawn" in report["notes"][0]


def test_the_judge_is_blind_and_sees_either_answer_first(chats, rehearse, provider):
    chats(12)

    def answer(request):
        if request["model"] == "gpt-4o-mini":
            return "DIFFERENT."
        return "Of course." if "OR-" in json.dumps(request) else "Pardon?"

    provider.answer = answer
    report = rehearse("--judge-model", "gpt-4o-mini")
    assert (report["verdict"], list(report["aspects"])) == ("worse", ["judge"])
    shown = [json.dumps(r["messages"]) for r in provider.requests if r["model"] == "gpt-4o-mini"]
    assert len(shown) == 24
    assert {text.index("Pardon") < text.index("Of course") for text in shown} == {True, False}
    assert not any("trim" in text.lower() or "full" in text.lower() for text in shown)


def test_a_refused_cut_is_a_loss_and_any_other_failure_counts_neither_way(
    chats, rehearse, provider, command
):
    chats(2)
    provider.script = ["OR-1000, OR-1001", "OR-1001, OR-1000", refusal(400), refusal(500)]
    report = rehearse()
    assert (report["calls"], report["agreement"], report["failed_calls"]) == (1, 0, 2)
    report = json.loads(command("rehearse", "--resume", "1", "--json").out)
    assert (report["calls"], report["failed_calls"], len(provider.requests)) == (2, 0, 8)


def test_the_cap_stops_it_and_resuming_pays_for_no_answer_twice(
    chats, rehearse, provider, command, project
):
    chats(3)
    production = Selection(project).sums
    with pytest.raises(CommandError, match="--resume 1 with a higher --max-cost"):
        rehearse("--max-cost", "0.015", "--max-answer-tokens", "100")
    assert len(provider.requests) == 4
    report = json.loads(command("rehearse", "--resume", "1", "--max-cost", "1", "--json").out)
    assert (report["calls"], len(provider.requests)) == (3, 9)
    assert report["cost_usd"] == float(9 * Decimal("0.0035"))
    assert Call.objects.filter(purpose="rehearsal").count() == 9
    assert Selection(project).sums == production


def test_a_stop_signal_cancels_it_and_no_worker_takes_it_over(chats, rehearse, monkeypatch):
    chats(2)
    monkeypatch.setattr(
        "ctxdash.services.spending.CappedCaller._check_cap",
        lambda *_: os.kill(os.getpid(), signal.SIGTERM),
    )
    with pytest.raises(SystemExit):
        rehearse()
    assert Rehearsal.objects.get().state == "cancelled"
    # As a command that is killed outright leaves it.
    Rehearsal.objects.update(state="running", heartbeat=timezone.now() - timedelta(hours=1))
    assert not jobs.waiting(Rehearsal).exists()


def test_a_rehearsal_that_was_stopped_cannot_pass(chats, rehearse, provider, project):
    chats(35)
    provider.answer = noisy(seed=1, slips=0)
    assert rehearse()["verdict"] == "no_worse"
    Rehearsal.objects.update(state="cancelled")
    assert passed_policies(project) == []


def test_erasure_takes_its_calls_answers_and_at_last_the_schemas(chats, rehearse, command):
    chats(2)
    rehearse()
    command("delete", "--user", "customer-0", "--yes")
    assert "OR-1000" not in everything_stored()
    assert "OR-1001" in str(list(RehearsalAnswer.objects.values()))
    assert "before changing this" in everything_stored()
    command("delete", "chat-1", "--yes")
    assert "before changing this" not in everything_stored()


@pytest.mark.parametrize("setting", ["text_days", "detail_days"])
def test_retention_takes_them_too(chats, rehearse, monkeypatch, setting):
    chats(2)
    rehearse()
    Project.objects.update(**{setting: 1})
    run_upkeep()
    assert "before changing this" in everything_stored()
    later = timezone.now() + timedelta(days=2)
    monkeypatch.setattr(timezone, "now", lambda: later)
    run_upkeep()
    assert not RehearsedCall.objects.exists()
    assert "OR-100" not in everything_stored()
    assert "before changing this" not in everything_stored()


def test_an_answer_that_arrives_after_an_erasure_is_not_kept(
    chats, provider, project, command, monkeypatch
):
    chats(1)
    provider.answer = needs_the_order
    planned = runs.plan_rehearsal(project, Policy("window", 1), 5, author="", model="gpt-4o")
    monkeypatch.setattr(
        "ctxdash.services.spending.CappedCaller._check_cap",
        lambda *_: command("delete", "chat-0", "--yes"),
    )
    runs.run_rehearsal(runs.start_rehearsal(planned).pk)
    assert (Rehearsal.objects.get().state, len(provider.requests)) == ("done", 1)
    assert "OR-1000" not in everything_stored()


def test_a_judges_bill_is_not_given_as_the_cost_of_an_unpriced_model(
    chats, provider, command, admin_client
):
    chats(1)
    provider.answer = needs_the_order
    printed = command("rehearse", *WINDOW, "--model", "local", "--judge-model", "gpt-4o").out
    assert Call.objects.filter(purpose="rehearsal", cost_usd__gt=0).exists()
    for shown in (printed, admin_client.get("/rehearsals/1/").text):
        assert "Its cost is unknown." in shown
        assert "It cost" not in shown


def test_answers_that_agree_only_as_far_as_they_got_cannot_pass(chats, provider, command, project):
    chats(35)

    def cut_short(request):
        reply = answering(request, calling("refund"))
        reply.body["choices"][0]["finish_reason"] = "length"
        return reply

    provider.answer = cut_short
    printed = command("rehearse", *WINDOW, "--model", "gpt-4o", "--max-answer-tokens", "5").out
    assert "Too few calls. The trimmed answer agrees with a full one 100%" in printed
    assert "Allow longer answers." in printed
    assert passed_policies(project) == []


def test_a_call_that_redaction_brings_under_the_budget_is_counted_and_not_asked(
    keeps_text, record, rehearse, provider
):
    Project.objects.update(redaction_patterns="(?:hush )+")
    messages = [user("hush " * 2000), assistant("I see."), user("Go on."), assistant("Done.")]
    record({"id": "c", "model": "gpt-4o", "messages": messages})
    report = rehearse(policy=("--strategy", "budget", "--max-input-tokens", "1000"))
    assert provider.requests == []
    assert report["notes"] == [
        "1 call: drawn but not asked, as the policy leaves the kept text whole."
    ]


def test_resuming_keeps_a_mark_unless_the_trimmed_answer_is_asked_again(
    chats, rehearse, provider, command
):
    chats(2)
    both = "OR-1000, OR-1001"
    judge_fails = [both, both, "Pardon?", refusal(500), "DIFFERENT"]
    provider.script = [*judge_fails, both, both, refusal(400)]
    rehearse("--judge-model", "gpt-4o-mini")
    RehearsedCall.objects.update(is_fine=False)
    command("rehearse", "--resume", "1")
    assert list(RehearsedCall.objects.values_list("is_fine", flat=True)) == [False, None]


def test_the_command_says_beforehand_that_too_few_conversations_cannot_pass(
    chats, provider, command
):
    chats(1)
    notices = command("rehearse", *WINDOW, "--model", "gpt-4o", "--json").err
    assert "at least 20 conversations" in notices


def test_an_answer_in_flight_while_it_is_cancelled_and_resumed_is_used_once(
    chats, provider, project, monkeypatch
):
    chats(1)
    provider.answer = needs_the_order
    planned = runs.plan_rehearsal(project, Policy("window", 1), 5, author="", model="gpt-4o")
    rehearsal = runs.start_rehearsal(planned)

    def interrupt_the_third(*_arguments):
        if len(provider.requests) == 2:
            jobs.cancel(Rehearsal, rehearsal.pk)
            runs.resume_rehearsal(rehearsal, None)

    monkeypatch.setattr("ctxdash.services.spending.CappedCaller._check_cap", interrupt_the_third)
    runs.run_rehearsal(rehearsal.pk)
    runs.run_rehearsal(rehearsal.pk)
    call = RehearsedCall.objects.get()
    assert call.trimmed
    assert call.comparison
    assert (Rehearsal.objects.get().state, len(provider.requests)) == ("done", 3)
