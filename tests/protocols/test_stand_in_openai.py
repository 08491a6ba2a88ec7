"""The stand-ins for Responses and Chat refuse what the real ones do, and take the rest."""

import pytest

from tests.protocols.stand_in import Chat, Refused, Reply, Responses

USER = {"role": "user", "content": "Hello"}
LONG = {"role": "user", "content": "word " * 60}
BREAKPOINT = {"text": "Hello", "prompt_cache_breakpoint": {"mode": "explicit"}}
CALL = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "Read."}
TOOLS = [{"type": "function", "function": {"name": "read"}}]


def items(*given, **fields):
    return {"model": "gpt-5.6", "input": list(given), "reasoning": {"effort": "low"}} | fields


def chat(*messages, **fields):
    return {"model": "gpt-4o", "messages": list(messages)} | fields


def saying(role, kind, part):
    return {"role": role, "content": [{"type": kind} | part]}


def calling(call_id):
    return {"role": "assistant", "content": None, "tool_calls": [{"id": call_id}]}


def result(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": "Read."}


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (items(), "'input'"),
        (items(USER, messages=[]), "'messages'"),
        (items(USER, stream_options={"include_usage": True}), "include_usage"),
        (items(USER | {"reasoning_content": ""}), "reasoning_content"),
        (items(USER, CALL), "No tool output"),
        (items(USER, OUTPUT, CALL), "No tool call"),
        (items(USER | {"id": "m"}, USER | {"id": "m"}), "Duplicate"),
        (items(saying("user", "text", {"text": "Hello"})), "'text'"),
        (items(saying("assistant", "input_text", {"text": "Hello"}), USER), "'input_text'"),
        (items(saying("assistant", "output_text", BREAKPOINT), USER), "breakpoint"),
        (items(saying("user", "input_text", BREAKPOINT), model="gpt-5.5"), "breakpoint"),
        (items({"type": "compaction_trigger"}, USER), "last item"),
        (items({"type": "compaction", "encrypted_content": "x"}, USER), "verified"),
        (items({"type": "reasoning", "id": "rs"}, CALL, OUTPUT, store=False), "not found"),
        (items(USER, previous_response_id="resp_1"), "No such response"),
        (items(LONG, max_output_tokens=50), "context window"),
    ],
)
def test_responses_refuses(body, error):
    with pytest.raises(Refused, match=error):
        Responses(window=100).check(body)


def test_a_reasoning_item_and_its_follower_go_together():
    api = Responses()
    api.script = [Reply(text="", calls=[("read", {})] * 2)]
    reasoning, *calls = api.answer(items(saying("user", "input_text", BREAKPOINT)))["output"]
    outputs = [OUTPUT | {"call_id": call["call_id"]} for call in calls]
    api.check(items(USER, reasoning, *calls, *outputs))
    for broken in ([reasoning], [reasoning, USER], [reasoning, calls[1], outputs[1]]):
        with pytest.raises(Refused, match="following item"):
            api.check(items(USER, *broken))
    with pytest.raises(Refused, match="required 'reasoning' item"):
        api.check(items(USER, *calls, *outputs))


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (chat(), "empty array"),
        (chat(USER, system="Be brief."), "'system'"),
        (chat(USER, stream_options={}), "only allowed"),
        (chat(USER, {"role": "assistant", "content": None}, USER), "null"),
        (chat(USER, calling("a") | {"reasoning_content": ""}, result("a")), "reasoning_content"),
        (chat(USER, calling("a")), "must be followed"),
        (chat(USER, calling("a"), USER, result("a")), "must be followed"),
        (chat(USER, calling("a"), calling("b"), result("a"), result("b")), "must be followed"),
        (chat(USER, result("a")), "preceding"),
        (chat(saying("system", "image_url", {}), USER), "image_url"),
        (chat(saying("user", "text", BREAKPOINT)), "breakpoint"),
        (chat(saying("user", "text", {"cache_control": {}})), "cache_control"),
        (chat(LONG, max_tokens=50), "maximum context length"),
        (chat(USER, calling("a"), result("a"), model="deepseek-v4-pro", tools=TOOLS), "thinking"),
    ],
)
def test_chat_refuses(body, error):
    with pytest.raises(Refused, match=error):
        Chat(window=100).check(body)


def test_look_alikes_of_chat_differ():
    Chat(merges_replies=True).check(
        chat(USER, calling("a"), calling("b"), result("a"), result("b"))
    )
    Chat().check(chat(USER, calling("a"), result("a"), model="deepseek-v4-pro"))
    added = chat(USER, stream=True, stream_options={}, prompt_cache_key="k")
    Chat().check(added)
    with pytest.raises(Refused, match="stream_options") as refused:
        Chat(takes_stream_options=False).check(added)
    assert refused.value.status == 422
    with pytest.raises(Refused, match="prompt_cache_key"):
        Chat(takes_marks=False).check(added)
