import pytest
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseInputItem,
    ResponseOutputMessage,
    ResponseReasoningItem,
)
from pydantic import TypeAdapter

from ctxdash.formats.apis import openai_responses
from ctxdash.prompts.messages import read_messages
from ctxdash.prompts.responses_items import as_items, as_messages

BULK = "\n".join(f"line {number} of a long listing" for number in range(300))
USER = {"role": "user", "content": "Go"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"}
ANSWER = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "phase": "final_answer",
    "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
}
TOOLS = [{"type": "function", "name": "find", "description": BULK, "parameters": {}}]
EXIT = {"type": "exit", "exit_code": 2}
MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def pair(kind, call, output):
    call = {"type": kind, "id": "x_1", "call_id": "c1", "status": "completed", **call}
    return call, {"type": f"{kind}_output", "call_id": "c1", **output}


PAIRS = {
    "function": pair("function_call", {"name": "f", "arguments": BULK}, {"output": BULK}),
    "custom": pair("custom_tool_call", {"name": "f", "input": BULK}, {"output": BULK}),
    "shell": pair(
        "shell_call",
        {"action": {"commands": [BULK]}},
        {"output": [{"stdout": BULK, "stderr": BULK, "outcome": EXIT}]},
    ),
    "patch": pair(
        "apply_patch_call",
        {"operation": {"type": "create_file", "path": "a.py", "diff": BULK}},
        {"status": "completed", "output": BULK},
    ),
    "local shell": (
        {"type": "local_shell_call", "id": "x", "call_id": "c1", "action": {"command": [BULK]}},
        {"type": "local_shell_call_output", "id": "c1", "output": BULK},
    ),
}
COMPUTER = pair(
    "computer_call",
    {"action": {"type": "screenshot"}},
    {
        "output": {
            "type": "computer_screenshot",
            "image_url": "data:image/png;base64," + "A" * 90_000,
        }
    },
)
SEARCH = (
    {"type": "tool_search_call", "id": "ts_1", "call_id": "c1", "execution": "client"},
    {"type": "tool_search_output", "call_id": "c1", "tools": TOOLS},
)
HOSTED_SEARCH = (
    {"type": "tool_search_call", "id": "ts_1", "execution": "server", "arguments": {}},
    {"type": "tool_search_output", "id": "tso_1", "execution": "server", "tools": TOOLS},
)


def roles(items):
    return [message["role"] for message in as_messages(items)]


def sizes(items):
    return [message.tokens for message in read_messages(as_messages(items))]


def assert_same_objects(got, expected):
    assert list(map(id, got)) == list(map(id, expected))


@pytest.mark.parametrize("step", [*PAIRS.values(), COMPUTER, SEARCH])
def test_a_reply_is_one_message_that_its_output_answers(step):
    items = [USER, THOUGHT, ANSWER, *step]
    messages = as_messages(items)
    assert roles(items)[:3] == ["user", "assistant", "tool"]
    assert [call["id"] for call in messages[1]["tool_calls"]] == [messages[2]["tool_call_id"]]
    assert_same_objects(as_items(messages), items)


def test_the_sdks_models_come_back_as_they_were():
    reply = [
        ResponseReasoningItem(**THOUGHT),
        ResponseOutputMessage(**ANSWER),
        ResponseFunctionToolCall(**PAIRS["function"][0]),
    ]
    assert_same_objects(as_items(as_messages([USER, *reply])), [USER, *reply])


@pytest.mark.parametrize("step", PAIRS.values())
def test_calls_and_outputs_have_their_size(step):
    assert min(sizes(step)) > 2000


@pytest.mark.parametrize(
    "item",
    [
        {"type": "mcp_call", "id": "m", "name": "f", "arguments": "{}", "output": BULK},
        {"type": "mcp_list_tools", "id": "m", "tools": TOOLS},
        {"type": "file_search_call", "id": "f", "queries": ["q"], "results": [{"text": BULK}]},
        {"type": "code_interpreter_call", "id": "c", "code": BULK, "outputs": None},
        {"type": "program", "id": "p", "call_id": "c1", "code": BULK},
        {"type": "additional_tools", "role": "developer", "tools": TOOLS},
        {"type": "invented_next_year", "notes": BULK},
    ],
)
def test_every_other_kind_of_item_has_its_size(item):
    assert 2000 < sum(sizes([item])) < 3500


def test_base64_is_sized_as_an_image():
    drawn = {"type": "image_generation_call", "id": "i", "result": "A" * 90_000}
    assert 100 < sizes([drawn])[0] < 2000
    assert 100 < sizes(COMPUTER)[1] < 2000


@pytest.mark.parametrize("step", PAIRS.values())
def test_a_cleared_output_is_still_valid_for_its_type(step):
    call, output = as_messages(step)
    cleared = as_items([call, {**output, "content": "[cleared]"}])[1]
    TypeAdapter(ResponseInputItem).validate_python(cleared)
    assert cleared.keys() == step[1].keys()
    assert "[cleared]" in str(cleared)
    assert "listing" not in str(cleared)


def test_a_screenshot_stays_uncleared():
    call, output = as_messages(COMPUTER)
    assert_same_objects(as_items([call, {**output, "content": "[cleared]"}]), COMPUTER)


@pytest.mark.parametrize("search", [SEARCH, HOSTED_SEARCH])
def test_a_tool_search_outlives_its_step_and_then_needs_no_reasoning(search):
    items = [USER, THOUGHT, *search, ANSWER, USER]
    messages = as_messages(items)
    assert_same_objects(as_items(messages), items)
    assert 2000 < sum(sizes(items)) < 3500
    kept = as_items(m for m in messages if m["role"] in ("user", "developer"))
    assert kept[1:3] == [{k: v for k, v in item.items() if k != "id"} for item in search]
    assert len(kept) == 4


@pytest.mark.parametrize("kind", ["configuration_update", "compaction_trigger", "invented"])
@pytest.mark.parametrize("at", range(5))
def test_state_is_never_dropped_and_splits_no_reply(kind, at):
    state = {"type": kind}
    items = [USER, THOUGHT, ANSWER, USER]
    items.insert(at, state)
    messages = as_messages(items)
    assert roles(items).count("assistant") == 1
    assert_same_objects(as_items(messages), items)
    assert_same_objects(as_items(m for m in messages if m["role"] == "developer"), [state])


def test_an_approved_call_stays_with_its_approval():
    items = [
        {"type": "mcp_approval_request", "id": "a1", "name": "pay", "arguments": "{}"},
        {"type": "mcp_approval_response", "approval_request_id": "a1", "approve": True},
        {"type": "mcp_call", "id": "m", "approval_request_id": "a1", "output": "paid"},
        ANSWER,
    ]
    request, approval, call, _answer = as_messages(items)
    assert request["tool_calls"][0]["id"] == approval["tool_call_id"] == call["tool_call_id"]


def test_a_mark_goes_only_where_responses_takes_one():
    def marked(message, text, mark=MARK):
        return {**message, "content": [{"type": "text", "text": text, **mark}]}

    user, _call, output = as_messages([USER, *PAIRS["function"]])
    assert as_items([marked(user, "Go")])[0]["content"] == [
        {"type": "input_text", "text": "Go", **MARK}
    ]
    assert as_items([marked(output, BULK)])[0]["output"][0]["type"] == "input_text"
    notes = {"role": "assistant", "content": "Notes"}
    assert as_items([marked(notes, "Notes")]) == [notes]
    claudes = {"cache_control": {"type": "ephemeral"}}
    assert as_items([marked(output, BULK, claudes)])[0] is PAIRS["function"][1]


def test_reasoning_that_was_taken_out_is_left_out():
    [reply] = as_messages([THOUGHT, ANSWER])
    assert as_items([{**reply, "content": reply["content"][1:]}]) == [ANSWER]


@pytest.mark.parametrize(
    "output",
    [
        [THOUGHT, ANSWER, PAIRS["patch"][0]],
        [THOUGHT, *HOSTED_SEARCH, PAIRS["function"][0]],
        [{"type": "compaction", "id": "c", "encrypted_content": "abc"}, ANSWER],
        [{**PAIRS["shell"][0], "environment": {"type": "container"}}, PAIRS["shell"][1], ANSWER],
    ],
)
def test_a_logged_reply_and_its_resent_copy_have_one_fingerprint(output):
    logged = openai_responses.read_body({"output": output}).reply
    resent = [{**dict(reversed(item.items())), "id": None, "status": None} for item in output]
    assert roles(resent).count("assistant") == 1
    first, second = read_messages([logged, as_messages(resent)[0]])
    assert first.fingerprint == second.fingerprint


def test_messages_and_function_calls_have_the_fingerprints_of_their_chat_form():
    call = {"id": "c1", "function": {"name": "f", "arguments": BULK}}
    chat = [
        {"role": "assistant", "content": "Done.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": BULK},
    ]
    ours = read_messages(as_messages([THOUGHT, ANSWER, *PAIRS["function"]]))
    assert [m.fingerprint for m in ours] == [m.fingerprint for m in read_messages(chat)]


def test_an_item_that_is_no_object_is_named():
    with pytest.raises(ValueError, match="item 2 is not an object"):
        as_messages([USER, "hi"])


def test_a_reply_that_searched_is_known_by_its_text_alone():
    search = {"type": "web_search_call", "id": "ws_1", "action": {"query": "the weather today"}}
    searched, plain = read_messages([*as_messages([search, ANSWER]), *as_messages([ANSWER])])
    assert searched.fingerprint == plain.fingerprint
    assert searched.tokens > plain.tokens


def test_claudes_thinking_is_found_where_the_agents_sdk_keeps_it():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    items = [{**THOUGHT, "provider_data": {"thinking_blocks": [thinking]}}, ANSWER]
    [reply] = as_messages(items)
    assert read_messages([reply])[0].is_signed
    assert_same_objects(as_items([reply]), items)
    assert as_items([{**reply, "content": reply["content"][1:]}]) == [ANSWER]


def test_codexs_own_summary_is_read_as_a_summary():
    opening = "Another language model started to solve this problem and produced a summary of its"
    content = [{"type": "input_text", "text": f"{opening} thinking process."}]
    items = [{"type": "message", "role": "user", "content": content}, ANSWER]
    assert [message.is_summary for message in read_messages(as_messages(items))] == [True, False]
