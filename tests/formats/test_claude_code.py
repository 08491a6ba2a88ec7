"""Claude Code's session logs, read into the requests that were sent."""

import gzip
import io
import tracemalloc
from pathlib import PurePath

import pytest

from ctxdash.formats import Entry, Problem
from ctxdash.formats.agents import claude_history, claude_lines
from ctxdash.formats.files import read_file
from ctxdash.formats.tables import TableOptions
from tests.agent_logs import ClaudeLog, text, tool_use


def items_of(content):
    return list(read_file(io.BytesIO(content), TableOptions()))


def entries_of(log):
    found = [item if isinstance(item, Problem) else item[1] for item in items_of(log.dump())]
    assert all(isinstance(each, Entry) for each in found), found
    return found


def requests_of(log):
    """Gives the texts that each call sent, by its message id."""
    return {
        call.provider_ids[0].removeprefix("msg_"): [m.text for m in entry.messages[: call.sent]]
        for entry in entries_of(log)
        for call in entry.calls
    }


def calls_of(log):
    return [call for entry in entries_of(log) for call in entry.calls]


def test_a_reply_over_several_lines_is_one_call_with_its_largest_counts():
    log = ClaudeLog()
    log.user("hi")
    log.reply("a", text("Looking."), output=2)
    log.reply("a", tool_use("t1"), output=90, usage={"service_tier": "priority", "speed": "fast"})
    log.reply("a", tool_use("t2"), output=2)
    [call] = calls_of(log)
    assert call.reported.usage.output_tokens == 90
    assert (call.service_tier, call.raw_usage["speed"]) == ("priority", "fast")
    assert call.reply.call_ids == ["t1", "t2"]
    assert call.provider_ids == ("msg_a", "req_a")
    assert call.has_unlogged_prompt


@pytest.mark.parametrize("layout", ["siblings", "between"])
def test_the_results_of_parallel_tools_are_all_in_the_next_request(layout):
    log = ClaudeLog()
    log.user("hi")
    first = log.reply("a", tool_use("t1"))
    if layout == "between":
        log.result("t1", "one")
    second = log.reply("a", tool_use("t2", "Bash"))
    if layout == "siblings":
        log.result("t1", "one", parentUuid=first)
    log.result("t2", "two", parentUuid=second)
    log.user("a skill's text", isMeta=True)
    log.reply("b", text("Done."))
    [entry] = entries_of(log)
    assert [m.kind for m in entry.messages] == ["user", "assistant", "tool", "tool", "assistant"]
    assert [(m.tool_names, m.texts[0]) for m in entry.messages[2:4]] == [
        (["Read"], "one"),
        (["Bash"], "two"),
    ]


def test_a_branch_leaves_out_what_was_rewound():
    log = ClaudeLog()
    fork = log.turn("a")
    log.turn("b")
    log.last = fork
    log.turn("c")
    assert requests_of(log)["b"] == ["question a", "answer a", "question b"]
    assert requests_of(log)["c"] == ["question a", "answer a", "question c"]


def test_a_compaction_replaces_the_history_and_marks_only_the_next_call():
    log = ClaudeLog()
    log.turn("a")
    log.compact()
    log.turn("b")
    log.turn("c")
    assert requests_of(log)["b"] == ["This session is being continued", "question b"]
    assert [call.follows_compaction for call in calls_of(log)] == [False, True, False]


def test_what_a_compaction_kept_follows_its_summary_and_is_no_call_again():
    log = ClaudeLog()
    log.turn("a")
    kept = log.turn("b")
    log.compact(preservedSegment={"headUuid": kept, "tailUuid": kept, "anchorUuid": "summary"})
    log.turn("c")
    assert requests_of(log)["c"] == ["This session is being continued", "answer b", "question c"]
    assert [call.follows_compaction for call in calls_of(log)] == [False, False, True]


def test_a_reply_that_is_logged_again_after_a_compaction_brings_no_old_history_back():
    log = ClaudeLog()
    log.turn("a")
    log.turn("b")
    log.compact()
    log.reply("b", text("answer b"))
    log.turn("c")
    assert requests_of(log)["c"] == ["This session is being continued", "answer b", "question c"]
    assert [call.follows_compaction for call in calls_of(log)] == [False, False, True]


def test_tool_results_that_were_cleared_are_whole_only_in_the_calls_before():
    log = ClaudeLog()
    log.user("hi")
    log.reply("a", tool_use("t1"))
    log.result("t1", "a long file")
    log.reply("b", text("Read."))
    log.add(
        "system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["t1"]}
    )
    log.turn("c")
    assert requests_of(log)["b"][2] == "a long file"
    assert "cleared" in requests_of(log)["c"][2]


def test_lines_that_are_no_messages_pass_without_breaking_the_history():
    log = ClaudeLog()
    log.lines.append({"type": "summary", "summary": "A title", "leafUuid": "x"})
    log.turn("a")
    log.lines.append({"type": "file-history-snapshot", "snapshot": {}})
    log.add("progress", data={"message": {"type": "assistant"}})
    log.add("a-kind-of-next-year")
    log.reply("error", text("API Error"), model="<synthetic>")
    log.turn("b")
    assert requests_of(log) == {"a": ["question a"], "b": ["question a", "answer a", "question b"]}


def test_a_forks_copy_without_counts_is_history_and_another_such_reply_is_a_call():
    log = ClaudeLog("fork")
    log.user("hi")
    log.reply("copied", text("Hello."), output=0, read=0, requestSessionId="parent")
    log.turn("own", output=0, read=0)
    [call] = calls_of(log)
    assert (call.sent, call.reported) == (3, None)


def test_subagents_in_the_sessions_own_file_have_conversations_of_their_own():
    log = ClaudeLog()
    main = log.turn("a")
    one = log.user("task one", parentUuid=None, isSidechain=True)
    two = log.user("task two", parentUuid=None, isSidechain=True)
    log.reply("one", text("1"), parentUuid=one, isSidechain=True)
    log.reply("two", text("2"), parentUuid=two, isSidechain=True)
    log.last = main
    log.turn("b")
    assert requests_of(log)["one"] == ["task one"]
    assert {each.conversation_id: each.tags[2:] for each in entries_of(log)} == {
        "s1": [],
        f"s1/{one[:8]}": ["subagent:unnamed"],
        f"s1/{two[:8]}": ["subagent:unnamed"],
    }


def test_a_logged_system_prompt_and_tools_open_the_request():
    log = ClaudeLog()
    log.user("hi")
    log.add("attachment", rendered=[{"content": "It is Monday."}], renderedRole="system")
    shape = {"system": [text("Be brief.")], "tools": [{"name": "Read", "input_schema": {}}]}
    log.lines.append({"type": "api-request-shape", "shapeHash": "h", "shape": shape})
    log.lines.append({"type": "api-request", "shapeHash": "h", "id": "r"})
    log.reply("a", text("Hello."), requestRef="r")
    [entry] = entries_of(log)
    assert requests_of(log)["a"] == ["Be brief.", "hi", "It is Monday."]
    assert entry.tools.tokens
    assert not entry.calls[0].has_unlogged_prompt


def test_the_call_for_a_compaction_is_charged_beside_the_conversation():
    log = ClaudeLog(agentId="model-calls")
    log.add("attachment", attachment={"sent": {"model": "claude-opus-4-5"}})
    log.add("attachment", attachment={"came": {"usage": {"input_tokens": 70, "output_tokens": 4}}})
    [entry] = entries_of(log)
    assert (entry.is_auxiliary, entry.conversation_id) == (True, "s1")
    assert (entry.calls[0].model, entry.calls[0].reported.usage.input_tokens) == (
        "claude-opus-4-5",
        70,
    )


def test_a_long_session_comes_in_several_entries_that_each_hold_the_history():
    log = ClaudeLog()
    for number in range(250):
        log.turn(number)
    assert [(len(e.calls), len(e.messages)) for e in entries_of(log)] == [(200, 400), (50, 500)]


def test_a_history_that_no_model_could_read_begins_again(monkeypatch):
    monkeypatch.setattr(claude_history, "LONGEST_HISTORY", 10_000)
    log = ClaudeLog()
    for number in range(50):
        log.turn(number)
    assert len(requests_of(log)) == 50
    assert max(map(len, requests_of(log).values())) < 15


def test_memory_does_not_grow_with_a_sessions_compactions():
    def peak(compactions):
        log = ClaudeLog()
        for number in range(compactions):
            log.add("system", subtype="compact_boundary")
            log.user(f"{number}" + "x" * 500_000)
            log.reply(number, text("Read."))
        file = io.BytesIO(log.dump())
        tracemalloc.start()
        assert sum(1 for _ in read_file(file, TableOptions())) == compactions
        _now, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(100) < 1.2 * peak(25)


def test_a_damaged_line_is_named_and_a_half_written_last_one_waits():
    log = ClaudeLog()
    log.turn("a")
    log.turn("b", output=-1)
    log.turn("c")
    lines = log.dump().splitlines(keepends=True)
    items = items_of(b"".join([*lines[:2], lines[2][:40] + b"\n", *lines[3:], lines[5][:40]]))
    assert [item.line for item in items if isinstance(item, Problem)] == [3, 4]
    assert "waits" in items[2][1].reason
    assert len(items[3][1].calls) == 2


@pytest.mark.parametrize(
    "saved",
    [
        lambda content: gzip.compress(content),
        lambda content: content.decode().encode("utf-16"),
        lambda content: content.decode().encode("utf-8-sig").replace(b"\n", b"\r\n"),
        lambda content: content.rstrip(),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(saved):
    log = ClaudeLog()
    log.turn("长" * 100_000)
    assert items_of(saved(log.dump())) == items_of(log.dump()) != []


@pytest.mark.parametrize(
    ("folder", "log"),
    [
        ("/home/dev/shop", ""),
        ("C:\\Users\\dev\\shop\\", ""),
        ("/home/dev/shop/.claude/worktrees/agent-1", ""),
        ("/home/dev/shop/src/web", "projects/-home-dev-shop/s1/subagents/agent-1.jsonl"),
    ],
)
def test_the_repository_is_the_folder_that_it_was_started_in(folder, log):
    assert claude_lines.repository_of(folder, PurePath(log)) == "shop"


def test_a_call_record_with_a_session_id_is_not_taken_for_its_log():
    record = (
        b'{"type": "chat", "sessionId": "s", "messages": [{"role": "assistant", "content": "a"}]}'
    )
    [(_line, entry)] = items_of(record)
    assert (entry.source, entry.tags) == ("record", [])


def through_a_relay(log):
    """Gives all replies one id and no request's, as some relays do."""
    for line in log.lines:
        if line.pop("requestId", None):
            line["message"]["id"] = "relay"
    return log


@pytest.mark.parametrize("opening", [{"read": 0, "output": 0}, {"read": 2000, "output": 1}])
def test_replies_that_a_relay_gave_one_id_are_told_apart(opening):
    log = ClaudeLog()
    log.user("question")
    log.reply("a", tool_use("x"), output=5)
    log.result("x")
    log.reply("a", tool_use("y"), output=20)
    log.result("y")
    log.reply("b", text("so"), **opening)
    log.reply("b", text("done"), read=2000, output=30)
    log.compact()
    log.turn("c", read=500)
    calls = calls_of(through_a_relay(log))
    usages = [call.reported.usage for call in calls]
    counts = [(usage.input_tokens, usage.output_tokens) for usage in usages]
    assert counts == [(1000, 20), (2000, 30), (500, 10)]
    assert len({call.identity for call in calls}) == 3


def test_a_relays_id_joins_a_resumed_copy_and_no_other_session():
    first = ClaudeLog()
    first.turn("a")
    resumed = ClaudeLog("s2")
    resumed.lines = [line | {"sessionId": "s2"} for line in through_a_relay(first).lines]
    other = ClaudeLog("s3", start=first.clock)
    other.turn("a")
    [original], [copy], [another] = map(calls_of, (first, resumed, through_a_relay(other)))
    assert original.identity == copy.identity != another.identity
