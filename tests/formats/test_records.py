import io
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxdash.formats import Identities, Problem, read_entries, read_entry
from ctxdash.providers.usage import Usage
from tests.builders import assistant, call, calls_tool, claude_usage, usage, user

REQUEST = {"model": "m", "messages": [user("hi")]}


def read(record):
    return next(read_entries(io.BytesIO(json.dumps(record).encode()), Identities()))


def streamed(*events, end="data: [DONE]"):
    sse = ": keep-alive\r\n\r\n" + "".join(f"data: {json.dumps(e)}\r\n\r\n" for e in events)
    return read_entry({"request": REQUEST, "response_sse": sse + end}, Identities()).calls[0]


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def test_a_chat_stream_is_joined_and_its_last_usage_wins():
    logged = streamed(
        delta(content="Look") | {"usage": usage(0, 0)},
        delta(
            content="ing", tool_calls=[{"index": 0, "function": {"name": "f", "arguments": '{"a"'}}]
        ),
        delta("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ":1}"}}]),
        {"choices": [], "usage": usage(40, 6)},
    )
    assert logged.reply.text == 'Looking\nf({"a":1})'
    assert (logged.status, logged.reported.usage) == ("ok", Usage(40, 6))


def test_a_stream_that_stops_early_or_holds_an_error_is_no_success():
    assert streamed(delta(content="Hel"), end="").status == "aborted"
    failed = streamed(delta(content="Hel"), {"error": {"code": 502, "message": "secret"}})
    assert (failed.status, failed.error_code) == ("error", "502")


CLAUDE_OPENING = (
    {"type": "message_start", "message": {"content": [], "usage": claude_usage(5, 1200, 0, 1)}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
)


def test_anthropics_stream_counters_are_snapshots():
    ending = {"type": "message_delta", "usage": {"input_tokens": 5, "output_tokens": 30}}
    logged = streamed(*CLAUDE_OPENING, ending)
    assert (logged.status, logged.reply.text) == ("ok", "Hi")
    assert logged.reported.usage == Usage(1205, 30, 1200)


def test_an_error_inside_anthropics_stream_keeps_the_input():
    logged = streamed(*CLAUDE_OPENING, {"type": "error", "error": {"type": "overloaded_error"}})
    assert (logged.status, logged.reported.usage.input_tokens) == ("error", 1205)


def test_anthropics_system_field_is_the_first_message():
    response = {"type": "message", "content": [{"type": "text", "text": "Hello"}]}
    _, entry = read({"request": REQUEST | {"system": "Be brief."}, "response": response})
    assert [message.kind for message in entry.messages] == ["system", "user", "assistant"]


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-01T15:30:00Z",
        "2026-03-01 23:30:00+08:00",
        "2026/3/1 15:30",
        "Sun, 01 Mar 2026 15:30:00 GMT",
        "March 1, 2026 3:30 PM",
        1772379000,
        "1772379000",
        1772379000000,
    ],
)
def test_timestamps_as_people_spell_them(spelling):
    _, entry = read(call([user("hi")]) | {"timestamp": spelling})
    assert entry.calls[0].timestamp == datetime(2026, 3, 1, 15, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ([[1]], "not a JSON object"),
        ({"prompt": "hi"}, "'prompt'"),
        ({"request": REQUEST}, "no response"),
        ({"request": REQUEST, "response": "Hello"}, "not a body of"),
        ({"request": {"contents": []}, "response": {"candidates": []}}, "Gemini"),
        (call([user("hi")]) | {"timestamp": "01/02/2026"}, "timestamp: can't read '01/02/2026'"),
        (call([user("hi")]) | {"timestamp": "2026-03-01 10:00 CST"}, "CST is ambiguous"),
        (call([user("hi")], id="x" * 501), "id: "),
        (call([user("hi"), {"content": "x"}]), "message 2 has no role"),
        ({"messages": "hi"}, "messages: "),
        (
            {"messages": [user("a"), assistant("b", usage=usage(-5))]},
            "message 2: usage.prompt_tokens",
        ),
        ({"messages": [user("a")] * 50_001}, "the limit is 50,000"),
    ],
)
def test_a_bad_record_is_refused_with_its_cause(record, cause):
    assert cause in read(record).cause


def paths(value, path=()):
    yield path
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield from paths(child, (*path, key))


SAMPLES = [
    call(
        [user([{"type": "image_url", "image_url": {"url": "x"}}]), calls_tool("x")],
        usage=usage(9),
        id="a",
    ),
    {"request": REQUEST, "response_events": [*CLAUDE_OPENING, delta(tool_calls=[{"index": 0}])]},
    {
        "request": REQUEST,
        "response_events": [delta(content="a", tool_calls=[{"index": 0}])],
        "tags": [],
    },
    {
        "tools": [{"function": {"parameters": {"properties": {"a": {}}}}}],
        "messages": [calls_tool("x")],
    },
]
ODD_VALUES = [None, True, -1, 1e300, 10**30, "", "x", "\x00", [], [None], [[]], {}, {"type": []}]


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(st.data())
def test_a_misshapen_record_is_taken_or_refused_but_never_crashes(data):
    record = holder = json.loads(json.dumps(data.draw(st.sampled_from(SAMPLES))))
    *parents, last = data.draw(st.sampled_from(list(paths(record))[1:]))
    for key in parents:
        holder = holder[key]
    holder[last] = data.draw(st.sampled_from(ODD_VALUES))
    item = read(record)
    assert item.cause if isinstance(item, Problem) else all(m.tokens > 0 for m in item[1].messages)
