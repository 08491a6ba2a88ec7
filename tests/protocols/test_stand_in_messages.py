"""The stand-in for Anthropic's API refuses what the real one does, and takes the rest."""

import pytest

from tests.protocols.stand_in import Messages, Refused, Reply
from tests.protocols.stand_in.signatures import DROP_BETA

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TEXT = {"type": "text", "text": "Hello"}
CALL = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "Read."}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
COMPACTION = {"type": "compaction", "content": "So far."}
SYSTEM = {"role": "system", "content": "Be brief."}


def user(*blocks):
    return {"role": "user", "content": list(blocks or [TEXT])}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks or [TEXT])}


def request(*messages, **fields):
    body = {"model": "claude-opus-5-5", "max_tokens": 50, "thinking": {"type": "adaptive"}}
    return body | {"messages": list(messages), "tools": [{"name": "web_search"}]} | fields


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (request(), "at least one"),
        (request(assistant(), user()), "first message"),
        (request(user(), assistant()), "prefill"),
        (request(user(TEXT | {"text": " "})), "non-empty"),
        (request(user(), {"role": "assistant", "content": []}, user()), "non-empty"),
        (request(user(), stream_options={}), "stream_options: Extra"),
        (request(user() | {"timestamp": 1}), "timestamp: Extra"),
        (request(user(), assistant(CALL), user()), "without `tool_result`"),
        (request(user(), assistant(), user(RESULT)), "unexpected `tool_use_id`"),
        (request(user(), assistant(CALL), user(TEXT, RESULT)), "must come first"),
        (request(user(), assistant(CALL), user(RESULT, RESULT)), "single result"),
        (request(user(), *[assistant(CALL), user(RESULT)] * 2), "unique"),
        (request(SYSTEM, user()), "first message"),
        (request(user(), SYSTEM, user()), "must precede"),
        (request(user(), assistant(), SYSTEM), "must follow"),
        (request(user(*[TEXT | MARK] * 5)), "maximum of 4"),
        (request(user(*[TEXT | MARK] * 4, TEXT), **MARK), "maximum of 4"),
        (request(user(TEXT | HOUR), system=[TEXT | MARK]), "must not come after"),
        (request(user(TEXT | HOUR), **MARK), "top-level ttl"),
        (request(user(), assistant({"type": "thinking"} | MARK), user()), "cache_control: Extra"),
        (request(user(), tools=[{"defer_loading": True} | MARK]), "defer_loading"),
        (request(assistant(COMPACTION | {"content": None}), user()), "first message"),
        (request(user(), assistant(SEARCH), user()), "without its result"),
        (request(user(), assistant(FOUND), user()), "unexpected `tool_use_id`"),
        (request(user(), assistant(SEARCH), tools=[]), "must stay"),
        (request(user(TEXT | {"text": "word " * 101})), "prompt is too long"),
        (request(user(TEXT | {"text": "word " * 51})), "exceed context limit"),
    ],
)
def test_it_refuses(body, error):
    with pytest.raises(Refused, match=error):
        Messages(window=100).check(body)


@pytest.mark.parametrize(
    "body",
    [
        request(user(), user(), assistant(), assistant(CALL), user(RESULT), user(), SYSTEM),
        request(user(), assistant(SEARCH)),
        request(user(), assistant(SEARCH, CALL), user(RESULT), assistant(FOUND, TEXT), user()),
        request(user(TEXT | {"text": "word " * 500}), assistant(COMPACTION, TEXT), user()),
        request(assistant(COMPACTION | MARK), user()),
        request(user(TEXT | MARK), system=[TEXT | HOUR], **MARK),
    ],
)
def test_it_takes(body):
    assert Messages(window=100).answer(body)["role"] == "assistant"


def test_a_look_alike_may_refuse_marks():
    with pytest.raises(Refused, match="cache_control"):
        Messages(takes_marks=False).check(request(user(TEXT | MARK)))


def talk(api, history, turns):
    for _ in range(turns):
        history = [*history, assistant(*api.answer(request(*history))["content"]), user()]
    return history


def without_thinking(history, *indexes):
    edited = list(history)
    for index in indexes:
        edited[index] = assistant(*history[index]["content"][1:])
    return edited


def test_thinking_is_bound_to_all_before_it_but_marks():
    api = Messages()
    history = talk(api, [user()], 3)
    api.check(request(user(TEXT | MARK), *history[1:], max_tokens=9))
    api.check(request({"role": "user", "content": "Hello"}, *history[1:]))
    for edited in (
        request(*history, system="Be brief."),
        request(*history, tools=[]),
        request(*history[2:]),
        request(user(TEXT, TEXT), *history[1:]),
    ):
        with pytest.raises(Refused, match="different conversation"):
            api.check(edited)
    history[1]["content"][0]["thinking"] += "!"
    with pytest.raises(Refused, match="cannot be modified"):
        api.check(request(*history))


def test_kept_thinking_is_one_run_and_removed_thinking_stays_removed():
    api = Messages()
    history = talk(api, [user()], 3)
    api.check(request(*without_thinking(history, 1)))
    api.check(request(*without_thinking(history, 5)))
    with pytest.raises(Refused, match="different conversation"):
        api.check(request(*without_thinking(history, 3)))
    later = talk(api, without_thinking(history, 1, 3, 5), 1)
    api.check(request(*later))
    with pytest.raises(Refused, match="different conversation"):
        api.check(request(*history, *later[-2:]))


def test_a_tool_loop_needs_its_own_thinking():
    api = Messages()
    api.script = [Reply(calls=[("read", {})])]
    reply = assistant(*api.answer(request(user()))["content"])
    history = [user(), reply, user(RESULT | {"tool_use_id": reply["content"][-1]["id"]})]
    with pytest.raises(Refused, match="must be passed back"):
        api.check(request(*without_thinking(history, 1)))
    api.check(request(*without_thinking(talk(api, history, 1), 1, 3)))


def test_a_compaction_block_starts_the_prefix_anew():
    api = Messages()
    api.script = [Reply(), Reply(compaction="So far.")]
    history = talk(api, [user()], 3)
    api.check(request(*history[3:]))
    history[3]["content"].pop(0)
    with pytest.raises(Refused, match="different conversation"):
        api.check(request(*history))


def test_drop_block_lets_an_edit_through_with_its_header():
    api = Messages()
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    edited = request(*talk(api, [user()], 2)[2:], thinking=thinking)
    api.check(edited, {"anthropic-beta": DROP_BETA})
    with pytest.raises(Refused, match="block_binding"):
        api.check(edited)
