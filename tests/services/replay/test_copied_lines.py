import json

import pytest

from ctxdash.services.tune import sweeps
from ctxdash.store.models import Call, Message, Project
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy, trim
from tests.builders import assistant, sized, textbook_chat, user
from tests.conftest import everything_stored
from tests.services.tune.logs import coding_run, source_file
from tests.trim.agent.test_agent import as_plain_messages, every_shape

FORGETFUL = ("--strategy", "agent", "--keep-steps", "2", "--working-set-steps", "4")


@pytest.fixture
def replay(command):
    return lambda *flags: json.loads(command("replay", "--json", *flags).out)


@pytest.fixture
def tune(command):
    return lambda *flags: json.loads(command("tune", "--json", *flags).out)


def as_an_older_version_stored_them():
    Call.objects.update(copied_lines=None)
    Message.objects.update(pieces=None)


@every_shape
@pytest.mark.parametrize("working_set_steps", [4, 64])
def test_replay_counts_the_lines_that_the_library_really_sends(
    record, replay, shape, working_set_steps
):
    run = coding_run(shape=shape)
    record(run)
    policy = Policy("agent", keep_steps=2, working_set_steps=working_set_steps)
    every_line = [line for step in range(40) for line in source_file(f"part{step}")]
    needed = kept = 0
    state = None
    for at, message in enumerate(run["messages"]):
        if message["role"] == "assistant":
            trimmed = trim(run["messages"][:at], policy, state, model="gpt-4o")
            state = trimmed.state
            quoted = [line for line in every_line if line in json.dumps(message)]
            needed += len(quoted)
            kept += sum(line in json.dumps(trimmed.messages) for line in quoted)

    report = replay(
        "--strategy", "agent", "--keep-steps", 2, "--working-set-steps", working_set_steps
    )
    assert (report["copied_needed"], report["copied_kept"]) == (needed, kept)
    assert (kept == needed == 40) == (working_set_steps == 64)


def test_a_re_read_is_one_more_call_with_the_dropped_message_and_no_part_of_the_bill(
    record, replay
):
    line = "Please send the invoice to the Lisbon office."
    messages = [user(line), assistant("Noted."), user(sized(100)), assistant(line)]
    record({"model": "gpt-4o", "messages": messages})
    report = replay("--strategy", "window", "--max-turns", "0")
    first, second = Call.objects.order_by("pk")
    dropped = Message.objects.get(position=0).tokens
    reread = (103 + dropped) * 2.5e-6 + second.output_tokens * 10e-6
    assert report["rereads"] == {"calls": 1, "cost_usd": pytest.approx(reread)}
    trimmed = 103 * 2.5e-6 + second.output_tokens * 10e-6
    assert report["after"]["cost_usd"] == pytest.approx(float(first.cost_usd) + trimmed)
    assert report["lost_lines"][0]["messages_back"] == 3


def test_lines_are_counted_with_no_text_stored(record, replay):
    record(coding_run())
    assert replay(*FORGETFUL)["copied_needed"] == 40
    assert "_total" not in everything_stored()


@pytest.mark.parametrize("keeps_text", [True, False])
def test_older_calls_are_filled_in_from_kept_text_or_a_second_import(
    record, project, replay, command, keeps_text
):
    Project.objects.update(keep_text=keeps_text)
    project.refresh_from_db()
    record(coding_run())
    fresh = replay(*FORGETFUL)
    as_an_older_version_stored_them()
    if not keeps_text:
        unmeasured = replay("--strategy", "window")
        assert (unmeasured["copied_needed"], unmeasured["rereads"]["calls"]) == (None, None)
        assert "Copied lines weren't measured" in command("replay", "--strategy", "window").out
        record(coding_run())
    assert replay(*FORGETFUL) == fresh


def test_the_tuner_keeps_the_floor_of_copied_lines(record, tune):
    record(coding_run("a"), coding_run("b"))
    careful = tune()["recommended"]
    assert careful["policy"]["strategy"] == "agent"
    assert careful["copied_kept"] >= 0.95 * careful["copied_needed"] > 0
    careless = tune("--min-copied", "0")["frontier"][0]
    assert careless["copied_kept"] < careful["copied_kept"]


@pytest.mark.parametrize("sign_off", ["", "\nIs there anything else that I can help you with?"])
def test_plain_chat_keeps_four_turns_even_if_the_bot_repeats_itself(record, tune, sign_off):
    chat = textbook_chat(40)
    for message in chat["messages"][2::2]:
        message["content"] += sign_off
    record(chat)
    answer = tune()
    assert answer["recommended"]["policy"]["max_turns"] >= 4
    assert answer["recommended"]["trimmed_calls"] > 0
    assert (
        answer["worth_rehearsing"]["after"]["cost_usd"] < answer["recommended"]["after"]["cost_usd"]
    )


def test_activating_agent_warns_of_older_libraries(command):
    assert "new ctxdash library" in command("policy", "set", "--strategy", "agent").err
    assert "library" not in command("policy", "set", "--strategy", "layered").err


def test_an_unmeasured_agent_gets_no_advice_to_trim_until_a_second_import(record, project, tune):
    run = coding_run(shape=as_plain_messages)
    record(run)
    as_an_older_version_stored_them()
    answer = tune("--min-recall", "0")
    assert answer["recommended"]["trimmed_calls"] == 0
    assert "can't show what it would lose" in answer["sentence"]

    sweep = sweeps.start_sweep(Selection(project), "")
    sweeps.run_sweep(sweep.pk)
    sweep.refresh_from_db()
    assert sweeps.is_current(sweep)
    record(run)
    assert not sweeps.is_current(sweep)


def test_replies_to_a_live_policy_do_not_vouch_for_it(record, replay, command):
    record(coding_run())
    assert replay(*FORGETFUL)["unjudged_agent_cuts"] == 0
    Call.objects.update(side="policy", tokens_before=2000, tokens_after=1000)
    assert replay(*FORGETFUL)["unjudged_agent_cuts"] > 0
    assert "the shares kept are too high" in command("replay", *FORGETFUL).out


def test_what_agents_copy_vouches_for_no_cut_in_a_chat(record, replay):
    deep = ("--strategy", "window", "--max-turns", "1")
    record(*(coding_run(name) for name in "abc"))
    assert replay(*deep)["unjudged_deep_cuts"] == 0
    record(textbook_chat(8))
    assert replay(*deep)["unjudged_deep_cuts"] == 6


def test_a_redacted_line_is_not_filled_in_from_kept_text(record, project, replay):
    Project.objects.update(keep_text=True)
    project.refresh_from_db()
    line = "Please send the invoice to ann@example.com"
    chat = {"id": "a", "model": "gpt-4o", "messages": [user(line), assistant(line)]}
    record(chat)
    as_an_older_version_stored_them()
    assert replay()["copied_unmeasured_calls"] == 1
    record(chat)
    assert replay()["copied_needed"] == 1
