import pytest

from ctxdash.formats.apis import openai_chat
from ctxdash.store.models import Conversation
from tests.builders import assistant, call, result, user


def piece(arguments, name=None, id=None, index=0):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


def stream(*pieces):
    events = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in pieces]
    return [*events, {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}]


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"c":1}', "w", "a"), piece('{"c":2}', "w", "b")],
        [piece("", "w", "a"), piece('{"c"'), piece(":1}"), piece("", "w", "b"), piece('{"c":2}')],
        [
            piece('{"c"', "w", "a"),
            piece('{"c"', "w", "b"),
            piece(":1}", id="a"),
            piece(":2}", id="b"),
        ],
        [piece('{"c":1}', "w"), piece('{"c":2}', "w")],
        [piece('{"c":1}', "w", "a", None), piece('{"c":2}', "w", "b", None)],
        [piece('{"c"', "w", "a"), piece('{"c"', "w", "a", 1), piece(":1}"), piece(":2}", index=1)],
    ],
    ids=["whole", "in pieces", "interleaved", "no ids", "no index", "one id"],
)
def test_parallel_calls_are_told_apart(pieces):
    calls = openai_chat.read_events(stream(*pieces)).reply["tool_calls"]
    assert [each["function"]["arguments"] for each in calls] == ['{"c":1}', '{"c":2}']


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"c":', "w", "a"), piece('{"d":1}}', id="b")],
        [piece('{"c":', "w", "a"), piece('{"d":1}}', "w", "a")],
    ],
    ids=["a new id for each piece", "the name in each piece"],
)
def test_one_call_stays_one(pieces):
    [joined] = openai_chat.read_events(stream(*pieces)).reply["tool_calls"]
    assert joined["function"] == {"name": "w", "arguments": '{"c":{"d":1}}'}


def test_the_follow_up_continues_the_conversation(record):
    pieces = [piece('{"c":1}', "w", "a"), piece('{"c":2}', "w", "b")]
    first = {"request": {"messages": [user("Weather?")]}, "response_events": stream(*pieces)}
    reply = assistant(None, tool_calls=pieces)
    record(first, call([user("Weather?"), reply, result("a"), result("b")]))
    assert Conversation.objects.get().call_count == 2
