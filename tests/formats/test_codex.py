"""Codex's rollouts, read into the requests that were sent."""

import io
from datetime import timedelta

import pytest

from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.files import read_file
from ctxdash.formats.tables import TableOptions
from tests.agent_logs import CodexLog
from tests.builders import START


def entries_of(log, parent=None):
    beside = Surroundings(open_other=lambda _name: parent and io.BytesIO(parent.dump()))
    return [entry for _line, entry in read_file(io.BytesIO(log.dump()), TableOptions(), beside)]


def calls_of(log, parent=None):
    return [call for entry in entries_of(log, parent) for call in entry.calls]


def requests_of(log, parent=None):
    """Gives the texts that each call sent after the instructions, by its input tokens."""
    return {
        call.reported.usage.input_tokens: [m.text for m in entry.messages[1 : call.sent]]
        for entry in entries_of(log, parent)
        for call in entry.calls
    }


def id_made_at(milliseconds):
    return f"00000000-{milliseconds:04x}-7000-8000-000000000000"


def test_a_repeated_count_is_no_call_and_an_equal_call_is_one():
    log = CodexLog(git={"repository_url": "git@example.com:team/store.git"})
    log.event("token_count", info=None)
    log.turn("a", 100, service_tier="fast")
    log.repeat_count()
    log.turn("b", 100)
    [entry] = entries_of(log)
    assert len({call.identity for call in entry.calls}) == len(entry.calls) == 2
    assert (entry.conversation_id, entry.tags) == ("t1", ["agent:codex", "repository:store"])
    assert (entry.calls[0].model, entry.calls[0].service_tier) == ("gpt-5.5", "priority")


@pytest.mark.parametrize("count_at", [0, 1, 2])
def test_the_count_may_stand_before_between_or_after_a_call_and_its_output(count_at):
    log = CodexLog()
    log.ask("hi")
    steps = [
        lambda: log.item("function_call", name="shell", arguments="{}", call_id="c1"),
        lambda: log.item("function_call_output", call_id="c1", output="a listing"),
    ]
    steps.insert(count_at, lambda: log.count(100))
    for step in steps:
        step()
    log.add("turn_context", {"model": "gpt-5.5"})
    log.repeat_count()
    steps = [lambda: log.say("assistant", "Done.")]
    steps.insert(count_at, lambda: log.count(200))
    for step in steps:
        step()
    assert requests_of(log) == {100: ["hi"], 200: ["hi", "shell({})", "a listing"]}
    [entry] = entries_of(log)
    assert (entry.messages[3].tool_names, entry.calls[1].reply.text) == (["shell"], "Done.")


def test_a_usage_record_and_its_count_are_one_call_with_the_responses_id():
    log = CodexLog()
    log.ask("hi")
    log.say("assistant", "Hello.")
    usage = {"input_tokens": 100, "output_tokens": 10, "cached_input_tokens": 60}
    log.add("token_usage_record", {"response_id": "resp_1", "usage": usage})
    log.count(100, cached=60)
    [call] = calls_of(log)
    assert (call.provider_ids, call.reported.usage.cache_read_tokens) == (("resp_1",), 60)


def test_a_call_is_the_growth_of_the_total_where_only_that_is_logged():
    log = CodexLog()
    for name, sent in (("a", 100), ("b", 250)):
        log.turn(name, sent)
        del log.info["last_token_usage"]
    assert list(requests_of(log)) == [100, 250]


@pytest.mark.parametrize("lists_history", [True, False])
def test_a_compaction_is_charged_aside_and_replaces_the_history(lists_history):
    log = CodexLog()
    log.turn("a", 100)
    log.event("task_started")
    log.say("assistant", "We did a.")
    log.count(120)
    summary = "Another language model started to solve this problem. We did a."
    history = [{"role": "user", "content": each} for each in ("question a", summary)]
    log.add(
        "compacted", {"message": summary, "replacement_history": history if lists_history else None}
    )
    log.count(0, output=0)
    log.turn("b", 50)
    assert requests_of(log) == {
        100: ["question a"],
        120: [],
        50: ["question a", summary, "question b"],
    }
    assert [entry.is_auxiliary for entry in entries_of(log)] == [False, True, False]
    assert [call.follows_compaction for call in calls_of(log)] == [False, False, True]


def test_turns_that_were_rolled_back_or_cut_off_are_followed():
    log = CodexLog()
    log.turn("a", 100)
    log.turn("b", 200)
    log.event("thread_rolled_back", num_turns=1)
    log.ask("question c")
    log.say("assistant", "half of c")
    log.event("turn_aborted")
    log.turn("d", 300)
    assert requests_of(log)[300] == [
        "question a",
        "answer a",
        "question c",
        "half of c",
        "question d",
    ]


def test_the_context_before_the_first_prompt_begins_no_turn():
    log = CodexLog()
    log.say("user", "Rules of this repository")
    log.turn("a", 100)
    [entry] = entries_of(log)
    assert [message.kind for message in entry.messages] == ["system", "system", "user", "assistant"]


@pytest.mark.parametrize("clue", ["turn ids", "times kept", "times rewritten", "parent's file"])
def test_a_forks_copy_of_its_parent_is_history_and_no_call(clue):
    parent = CodexLog(id_made_at(1))
    parent.turn("a", 100, turn_id=id_made_at(2) if clue == "turn ids" else "")
    spawn = {"thread_spawn": {"parent_thread_id": id_made_at(1), "agent_role": "explorer"}}
    fork = CodexLog(id_made_at(3), START + timedelta(hours=1), source={"subagent": spawn})
    for line in parent.lines:
        moment = fork.now(0 if clue == "times rewritten" else 5)
        fork.lines.append(line if clue == "times kept" else line | {"timestamp": moment})
    fork.total = parent.total
    fork.turn("b", 200, turn_id=id_made_at(4) if clue == "turn ids" else "")
    beside = parent if clue == "parent's file" else None
    assert requests_of(fork, beside) == {200: ["question a", "answer a", "question b"]}
    [entry] = entries_of(fork, beside)
    assert (entry.conversation_id, entry.tags[-1]) == (id_made_at(3), "subagent:explorer")


def test_a_fork_that_only_names_its_parents_history_gets_it_from_that_file():
    parent = CodexLog("parent")
    parent.turn("a", 100)
    parent.turn("b", 150)
    end = len(parent.lines)
    info = parent.info
    parent.turn("later", 900)
    for ordinal, line in enumerate(parent.lines):
        line["ordinal"] = ordinal
    base = {"thread_id": "parent", "end_ordinal_exclusive": end}
    fork = CodexLog("fork", forked_from_id="parent", history_base=base)
    fork.event("token_count", info=info)
    fork.turn("c", 200)
    assert requests_of(fork, parent)[200][2:] == ["question b", "answer b", "question c"]
    assert requests_of(fork) == {200: ["question c"]}


def test_a_message_in_an_unknown_role_costs_no_call():
    log = CodexLog()
    log.say("critic", "Be careful.")
    log.turn("a", 100)
    assert requests_of(log) == {100: ["Be careful.", "question a"]}


def test_a_web_search_is_passed_on_to_be_priced():
    log = CodexLog()
    log.ask("hi")
    log.item("web_search_call", status="completed", action={"type": "search", "query": "q"})
    log.say("assistant", "Found.")
    log.count(100)
    assert calls_of(log)[0].price_details["web_searches"] == 1


def test_a_count_before_the_first_turn_is_of_that_turns_model():
    log = CodexLog()
    for sent in (100, 200, 300):
        log.count(sent)
    log.turn("a", 400)
    log.turn("b", 500, model="gpt-5")
    assert [call.model for call in calls_of(log)] == ["gpt-5.5"] * 4 + ["gpt-5"]
