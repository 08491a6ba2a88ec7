"""`trim` gives Responses items and LangChain's messages back as it got them."""

import copy
import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool

from ctxdash.providers.apis import Api
from ctxdash.trim import STRATEGIES, Policy, fetch_step, trim
from ctxdash.trim.forms import guess_api
from tests.builders import assistant, user
from tests.prompts.test_responses_items import ANSWER, BULK, COMPUTER, PAIRS
from tests.protocols.stand_in import Reply, Responses

CLEARS = Policy("layered", 1, 2, keep_steps=1, max_input_tokens=6000)
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "s"}


@tool
def read(path: str) -> str:
    """Reads a file."""
    return BULK


def langchain_turn(number, content="Reading.", result=BULK, **reply_fields):
    call = {"name": "read", "args": {"path": "a.py"}, "id": f"c{number}"}
    return [
        HumanMessage(f"Question {number}", id=f"h{number}"),
        AIMessage(content, tool_calls=[call], id=f"a{number}", **reply_fields),
        ToolMessage(result, tool_call_id=f"c{number}", id=f"t{number}", artifact={"n": number}),
        AIMessage("Done.", id=f"d{number}"),
    ]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_responses_takes_every_request_of_a_trimmed_agent(strategy):
    policy = Policy(strategy, 1, 2, keep_steps=1, max_input_tokens=7000, cache="auto")
    api = Responses()
    fields = {"model": "gpt-5.6", "instructions": BULK, "reasoning": {"effort": "low"}}
    items = []
    state = None
    for step in range(16):
        if step % 4 == 0:
            items.append(user(f"Task AB-{1000 + step}"))
        before = copy.deepcopy(items)
        result = trim(items, policy, state, model="gpt-5.6", request=fields)
        state = json.loads(json.dumps(result.state))
        assert items == before
        api.script.append(Reply(calls=[("read", {})] * (3 - step % 4), searches=step == 1))
        output = api.answer(fields | result.request | {"input": result.messages})["output"]
        items += output
        for call in (item for item in output if item["type"] == "function_call"):
            answer = {"type": "function_call_output", "call_id": call["call_id"]}
            items.append(answer | {"output": BULK[: 3000 + step]})
    assert (result.tokens_after < result.tokens_before) == (strategy != "full")
    assert "prompt_cache_breakpoint" in json.dumps(result.messages)


def test_a_screenshot_that_cant_be_cleared_is_still_counted():
    steps = [{**item, "call_id": f"c{number}"} for number in range(8) for item in COMPUTER]
    items = [user("Go"), *steps]
    result = trim(items, Policy("layered", 1, 2, keep_steps=1, max_input_tokens=4000))
    assert any("Cleared" in reason for reason in result.reasons)
    assert result.tokens_after == trim(result.messages, Policy("full")).tokens_before
    assert result.over_budget == (result.tokens_after > 4000)


def test_langchains_untouched_messages_are_the_same_objects():
    history = [SystemMessage("Be brief."), *langchain_turn(1), *langchain_turn(2), user("Next")]
    sent = trim(history, Policy("window", 1), tools=[read]).messages
    assert list(map(id, sent)) == list(map(id, [history[0], *history[5:]]))


def test_a_langchain_history_is_as_large_as_its_chat_form():
    use = {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "a.py"}}
    history = langchain_turn(1, [{"type": "text", "text": "Reading."}, use])
    result = {"type": "tool_result", "tool_use_id": "c1", "content": BULK}
    native = [user("Question 1"), assistant(history[1].content), user([result]), assistant("Done.")]
    full = Policy("full")
    assert trim(history, full).tokens_before == trim(native, full).tokens_before
    assert trim(history, full, tools=[read]).tokens_before > trim(history, full).tokens_before


@pytest.mark.parametrize("kind", ["image", "audio", "video", "file"])
def test_langchains_base64_is_not_counted_as_text(kind):
    block = {"type": kind, "base64": "QUJD" * 50_000, "mime_type": f"{kind}/x"}
    assert trim([HumanMessage([block])], Policy("full")).tokens_before < 2000


@pytest.mark.parametrize("result", [BULK, [{"type": "custom_tool_call_output", "output": BULK}]])
def test_a_cleared_tool_message_keeps_all_but_its_text(result):
    steps = [each for number in range(4) for each in langchain_turn(number, result=result)[1:3]]
    history = [HumanMessage("Go"), *steps]
    cleared = next(each for each in trim(history, CLEARS).messages if each.type == "tool")
    [given] = [each for each in history if each.id == cleared.id]
    assert "cleared" in str(cleared.content)
    assert type(cleared.content) is type(result)
    assert cleared.model_copy(update={"content": result}) == given
    assert given.content == result


@pytest.mark.parametrize(
    "thinking",
    [
        THINKING,
        {"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "s"}},
        {"type": "non_standard", "value": {"type": "redacted_thinking", "data": "x"}},
        {"type": "reasoning_content", "reasoning_content": {"text": "Hm.", "signature": "s"}},
    ],
)
def test_a_cut_takes_only_the_voided_thinking_out_of_a_reply(thinking):
    rest = [{"type": "text", "text": "Reading."}, {"type": "tool_use", "id": "c2", "input": {}}]
    history = [*langchain_turn(1), *langchain_turn(2, [thinking, *rest]), HumanMessage("Next")]
    reply = trim(history, Policy("window", 1), model="claude-opus-5-5").messages[1]
    assert reply == history[5].model_copy(update={"content": rest})


def test_our_notes_are_langchain_messages_with_reasoning_where_the_replies_have_it():
    reasons = {"additional_kwargs": {"reasoning_content": "Hm."}}
    history = [each for number in range(4) for each in langchain_turn(number, **reasons)]
    folded = []

    def summarize(previous, messages):
        folded.extend(messages)
        return "They asked."

    sent = trim(history[:-1], Policy("summary", 1, 2), summarize=summarize).messages
    assert list(map(type, sent[:2])) == [HumanMessage, AIMessage]
    assert "They asked." in sent[0].text
    assert sent[1].additional_kwargs["reasoning_content"]
    assert list(map(id, folded)) == list(map(id, history[:8]))


def test_a_mark_on_the_tools_goes_on_a_copy_of_langchains_tool():
    long_tool = read.model_copy(update={"description": BULK})
    policy = Policy("full", cache="5m")
    result = trim([HumanMessage("Go")], policy, tools=[long_tool], model="claude-opus-5-5")
    [marked] = result.request["tools"]
    assert marked.extras == {"cache_control": {"type": "ephemeral"}}
    assert not long_tool.extras


def test_a_step_is_fetched_from_every_form():
    items = [user("Go"), ANSWER, *PAIRS["function"]]
    assert fetch_step(items, 1) == f"assistant:\nDone.\nf({BULK})\n\ntool:\n{BULK}"
    assert fetch_step(langchain_turn(1), 1).endswith(f"tool:\n{BULK}")


@pytest.mark.parametrize(
    ("messages", "tools", "api"),
    [
        ([user("Go")], None, Api.CHAT),
        ([user("Go"), ANSWER], None, Api.RESPONSES),
        (PAIRS["shell"], None, Api.RESPONSES),
        ([user("Go")], [{"type": "function", "name": "f"}], Api.RESPONSES),
        ([user("Go")], [{"name": "f", "input_schema": {}}], Api.MESSAGES),
        ([{"type": "message", "role": "assistant", "content": [THINKING]}], None, Api.MESSAGES),
        (langchain_turn(1), None, Api.CHAT),
        (langchain_turn(1, response_metadata={"model_provider": "anthropic"}), None, Api.MESSAGES),
    ],
)
def test_the_api_is_told_by_the_shapes(messages, tools, api):
    assert guess_api(messages, tools) == api


def test_plain_messages_get_the_marks_of_the_api_that_is_named():
    history = [{"role": "developer", "content": BULK}, user("Go")]
    for api, block_type in [("chat", "text"), ("responses", "input_text")]:
        result = trim(history, Policy("full", cache="auto"), model="gpt-5.6", api=api)
        assert result.messages[0]["content"][0]["type"] == block_type
    with pytest.raises(ValueError, match="Unknown api"):
        trim(history, Policy("full"), api="gemini")


@pytest.mark.parametrize("room", [{"max_output_tokens": 4000}, {"request": {"max_tokens": 4000}}])
def test_the_budget_leaves_room_for_the_reply(room):
    history = [user(BULK), assistant("Yes"), user(BULK), assistant("Yes"), user("Go")]
    policy = Policy("budget", budget_pct=80)
    assert trim(history, policy, model="gpt-4").tokens_after > 8192 - 4000
    assert trim(history, policy, model="gpt-4", **room).tokens_after < 8192 - 4000
