import asyncio
import json

import openai
import pytest
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from ctxdash.client import langchain_calls
from ctxdash.client.langchain import CtxdashMiddleware
from ctxdash.formats.provider_usage import read_usage
from ctxdash.store.models import Message
from tests.client.conftest import BULK, billed, logged
from tests.protocols.stand_in import Messages, Reply
from tests.protocols.stand_in.base import named_event

THREAD = {"configurable": {"thread_id": "t1", "user_id": "u1"}}
READ = Reply("Reading.", calls=[("read", {"path": "a.py"})])


class RestatingMessages(Messages):
    """Gives the whole usage in `message_delta`, which is the only place where LangChain reads it."""

    def stream(self, body, response):
        for frame in super().stream(body, response):
            event = json.loads(frame.partition("data: ")[2])
            if event["type"] == "message_delta":
                event["usage"] = response["usage"]
            yield named_event(event)


def claude(**more):
    return ChatAnthropic(
        model="claude-opus-5-5", max_tokens=4000, thinking={"type": "adaptive"}, **more
    )


def gpt(**more):
    return ChatOpenAI(model="gpt-5.6", reasoning={"effort": "low"}, store=False, **more)


MODELS = {
    "chat": (
        "chat",
        lambda: ChatOpenAI(model="gpt-5.6", use_responses_api=False, stream_usage=True),
    ),
    "responses": ("responses", gpt),
    "responses v1": ("responses", lambda: gpt(output_version="v1")),
    "claude": ("messages", claude),
    "claude v1": ("messages", lambda: claude(output_version="v1")),
}


@tool(response_format="content_and_artifact")
def read(path: str):
    """Reads a file."""
    return BULK, {"path": path}


def agent_of(model, client, saver=None, before=(), tools=(read,), **options):
    middleware = [*before, CtxdashMiddleware(client, **options)]
    saver = InMemorySaver() if saver is None else saver
    return create_agent(model, tools, system_prompt=BULK, middleware=middleware, checkpointer=saver)


def invoke(agent, text):
    agent.invoke({"messages": text}, THREAD)


def stream_async(agent, text):
    async def run():
        events = agent.astream({"messages": text}, THREAD, stream_mode="messages")
        return [chunk.text async for chunk, _metadata in events]

    assert "Done." in "".join(asyncio.run(run()))


def tool_names(exchange):
    return [each.get("function", each)["name"] for each in exchange.body["tools"]]


@pytest.mark.parametrize("run", [invoke, stream_async])
@pytest.mark.parametrize("kind", MODELS)
def test_a_thread_is_trimmed_marked_and_logged_and_keeps_its_history(
    dashboard, stand_in, kind, run
):
    api, model = MODELS[kind]
    stand_in.messages = RestatingMessages()
    provider = getattr(stand_in, api)
    dashboard.use("summary", 1, 2, cache="auto")
    agent = agent_of(model(), dashboard.client())
    for turn in range(4):
        provider.script += [READ, Reply()]
        run(agent, f"Question {turn}, on order AB-100{turn}")

    assert not stand_in.refusals
    last = json.dumps(provider.exchanges[-1].body)
    assert "[Summary of the earlier conversation]" in last
    assert "cache_control" in last or "prompt_cache_breakpoint" in last

    stored = agent.get_state(THREAD).values["messages"]
    assert [message.type for message in stored] == ["human", "ai", "tool", "ai"] * 4
    assert {message.content for message in stored[2::4]} == {BULK}
    assert "cache_control" not in str(stored)

    calls = dashboard.calls()
    assert list(map(logged, calls)) == list(map(billed, provider.exchanges))
    assert {(c.conversation.name, c.user, c.side) for c in calls} == {("t1", "u1", "policy")}
    assert calls[-1].tokens_after < calls[-1].tokens_before - 2000
    assert calls[-1].cost_usd > 0
    assert calls[-1].was_marked
    assert Message.objects.count() == 1 + len(stored)  # Each reply is known again when resent.


@pytest.mark.parametrize("kind", ["claude", "claude v1"])
def test_claudes_thinking_survives_restarts_and_roll_backs(dashboard, stand_in, kind):
    saver = InMemorySaver()
    for rollout in [100, 100, 100, None, 100, None]:
        dashboard.use("window", 1, rollout=rollout)
        stand_in.messages.script += [READ, Reply(redacts=True)]
        invoke(agent_of(MODELS[kind][1](), dashboard.client(), saver), "Go on")
    assert not stand_in.refusals
    lengths = [len(exchange.body["messages"]) for exchange in stand_in.messages.exchanges[::2]]
    assert lengths == [1, 5, 5, 13, 5, 21]
    assert len({str(exchange.body["tools"]) for exchange in stand_in.messages.exchanges}) == 1


def test_a_replay_of_the_logged_thread_sees_its_whole_history(dashboard, stand_in, command):
    dashboard.use("window", 0)
    agent = agent_of(gpt(), dashboard.client())
    for turn in range(3):
        stand_in.responses.script += [READ, Reply()]
        invoke(agent, f"Question {turn}")
    dashboard.calls()
    full = json.loads(command("replay", "--strategy", "full", "--json").out)
    same = json.loads(command("replay", "--json").out)
    assert (same["calls"], same["trimmed_calls"]) == (6, 4)
    assert full["after"]["input_tokens"] > 1.5 * same["after"]["input_tokens"]


def test_the_agents_updates_keep_their_shape(dashboard, stand_in):
    agent = agent_of(gpt(), dashboard.client())
    [update] = agent.stream({"messages": "Go"}, THREAD, stream_mode="updates")
    assert update["model"]["messages"][-1].text == "Done."


def test_the_model_fetches_a_dropped_step_back(dashboard, stand_in):
    dashboard.use("budget", max_messages=4)
    stand_in.chat.script += [READ, READ, READ, Reply(calls=[("fetch_step", {"step": 1})]), Reply()]
    invoke(agent_of(MODELS["chat"][1](), dashboard.client()), "Go")
    sent = stand_in.chat.exchanges[-1].body["messages"]
    assert len(sent) == 4
    assert sent[-1]["content"] == f'assistant:\nReading.\nread({{"path":"a.py"}})\n\ntool:\n{BULK}'


def test_a_thread_that_began_without_the_tool_goes_on_without_it(dashboard, stand_in):
    saver = InMemorySaver()
    invoke(create_agent(claude(), [read], system_prompt=BULK, checkpointer=saver), "Before")
    agent = agent_of(claude(), dashboard.client(), saver)
    invoke(agent, "After")
    invoke(agent, "Later")
    agent.invoke({"messages": "New"}, {"configurable": {"thread_id": "t2"}})
    names = list(map(tool_names, stand_in.messages.exchanges))
    assert names[:3] == [["read"]] * 3
    assert sorted(names[3]) == ["fetch_step", "read"]


def test_with_no_checkpointer_the_tools_stay_and_the_calls_are_threaded(dashboard, stand_in):
    agent = agent_of(claude(), dashboard.client(), saver=False)
    first = agent.invoke({"messages": "One"})
    assert list(first) == ["messages"]
    agent.invoke({"messages": [*first["messages"], "Two"]})
    assert not stand_in.refusals
    assert [call.turn for call in dashboard.calls()] == [1, 2]


def test_an_agent_inside_a_tool_is_its_own_conversation(dashboard, stand_in):
    client = dashboard.client()
    model = MODELS["chat"][1]()
    helper = create_agent(model, middleware=[CtxdashMiddleware(client, fetch_tool=False)])

    @tool
    def ask(question: str):
        """Asks a helper."""
        return helper.invoke({"messages": question})["messages"][-1].text

    stand_in.chat.script += [Reply(calls=[("ask", {"question": "Why?"})])]
    invoke(agent_of(model, client, tools=[ask]), "Go")
    first, inner, last = (call.conversation.name for call in dashboard.calls())
    assert (first, inner[:3], last) == ("t1", "t1/", "t1")
    assert not stand_in.chat.exchanges[1].body.get("tools")


@pytest.mark.parametrize("cache", ["auto", "1h"])
def test_langchains_own_cache_marks_count_against_the_limit(dashboard, stand_in, cache):
    dashboard.use("summary", 1, 2, cache=cache)
    agent = agent_of(claude(), dashboard.client(), before=[AnthropicPromptCachingMiddleware()])
    for turn in range(4):
        invoke(agent, f"Order AB-100{turn}: {BULK}")
    assert not stand_in.refusals
    assert list(map(logged, dashboard.calls())) == list(map(billed, stand_in.messages.exchanges))


def test_a_history_that_the_provider_holds_is_logged_and_not_trimmed(dashboard, stand_in):
    dashboard.use("summary", 0, 1)
    agent = agent_of(ChatOpenAI(model="gpt-5.6", use_previous_response_id=True), dashboard.client())
    for turn in range(3):
        invoke(agent, f"Question {turn}")
    assert len(stand_in.responses.exchanges[-1].body["input"]) == 1
    last = dashboard.calls()[-1]
    assert last.turn == 3
    assert "provider holds" in last.trim_reasons[0]


def test_the_providers_error_reaches_the_app_and_the_log(dashboard, stand_in):
    stand_in.chat.window = 10
    with pytest.raises(openai.BadRequestError):
        invoke(agent_of(MODELS["chat"][1](), dashboard.client()), "Go")
    [call] = dashboard.calls()
    assert (call.status, call.http_status) == ("error", 400)
    assert call.overflow


def test_a_fault_of_ours_leaves_the_call_alone(dashboard, stand_in, monkeypatch, caplog):
    monkeypatch.setattr(langchain_calls, "request_of", lambda request: 1 / 0)
    invoke(agent_of(claude(), dashboard.client()), "Go")
    assert len(stand_in.messages.exchanges) == 1
    assert "goes out as it came" in caplog.text
    caplog.clear()


@pytest.mark.parametrize(
    ("details", "ttl", "expected"),
    [
        ({"priority_cache_read": 70, "priority": 30}, "5m", (70, 0, 0)),
        ({"cache_read": 10, "cache_creation": 20}, "5m", (10, 20, 0)),
        ({"cache_read": 10, "cache_creation": 20}, "1h", (10, 20, 20)),
        ({"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 30}, "1h", (0, 50, 30)),
    ],
)
def test_each_of_langchains_names_for_the_cache_is_read(details, ttl, expected):
    counts = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
    reply = AIMessage("Hi", usage_metadata={**counts, "input_token_details": details})
    sent = {"messages": [], "tools": [], "cache_control": {"type": "ephemeral", "ttl": ttl}}
    usage = read_usage(langchain_calls.response_of(reply, sent)["usage"]).usage
    assert usage.input_tokens == 100
    assert (
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.cache_write_1h_tokens,
    ) == expected
