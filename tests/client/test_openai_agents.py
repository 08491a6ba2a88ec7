import asyncio
import json

import agents
import openai
import pytest
from agents import Agent, ModelSettings, RunConfig, Runner, SQLiteSession, function_tool

from ctxdash.client.openai_agents import CtxdashModel, CtxdashProvider
from ctxdash.store.models import Message
from tests.client.conftest import BULK, billed, logged
from tests.protocols.stand_in import Reply

READ = Reply("Reading.", calls=[("read", {"path": "a.py"})])
THINKS = ModelSettings(reasoning={"effort": "low"}, store=False)
COUNTS = ModelSettings(include_usage=True)


@pytest.fixture(autouse=True)
def no_tracing():
    agents.set_tracing_disabled(True)


@function_tool
def read(path: str) -> str:
    """Reads a file."""
    return BULK


def config_of(client, stand_in, api="responses"):
    sdk = openai.AsyncOpenAI(base_url=stand_in.url, max_retries=0)
    models = agents.OpenAIProvider(openai_client=sdk, use_responses=api == "responses")
    return RunConfig(model_provider=CtxdashProvider("c1", client, models=models, user="u1"))


async def plain(agent, text, **options):
    return await Runner.run(agent, text, **options)


async def streamed(agent, text, **options):
    result = Runner.run_streamed(agent, text, **options)
    assert [event async for event in result.stream_events()]
    return result


@pytest.mark.parametrize("run", [plain, streamed])
@pytest.mark.parametrize(
    ("api", "model", "settings"),
    [
        ("responses", "gpt-5.6", THINKS),
        ("chat", "gpt-5.6", COUNTS),
        ("chat", "deepseek-reasoner", COUNTS),
    ],
)
def test_a_session_is_trimmed_and_logged_and_keeps_its_items(
    dashboard, stand_in, api, model, settings, run
):
    provider = getattr(stand_in, api)
    dashboard.use("summary", 1, 2, cache="auto")
    agent = Agent("Helper", instructions=BULK, model=model, model_settings=settings, tools=[read])
    config = config_of(dashboard.client(), stand_in, api)

    async def talk():
        session = SQLiteSession("c1")
        for turn in range(4):
            provider.script += [READ, Reply()]
            result = await run(agent, f"On order AB-100{turn}", run_config=config, session=session)
            assert result.final_output == "Done."
        return await session.get_items()

    stored = asyncio.run(talk())
    assert not stand_in.refusals
    assert [item["output"] for item in stored if "output" in item] == [BULK] * 4
    last = json.dumps(provider.exchanges[-1].body)
    assert "[Summary of the earlier conversation]" in last
    assert ("prompt_cache_key" in last) == ("prompt_cache_breakpoint" in last) == ("gpt" in model)

    calls = dashboard.calls()
    assert list(map(logged, calls)) == list(map(billed, provider.exchanges))
    assert {(c.conversation.name, c.user, c.side) for c in calls} == {("c1", "u1", "policy")}
    assert calls[-1].tokens_after < calls[-1].tokens_before - 2000
    assert (calls[-1].ttft_ms is not None) == (run is streamed)
    assert Message.objects.count() == 1 + 4 * 4  # Each reply is known again when resent.


def test_a_long_tool_loop_is_cut_between_whole_steps(dashboard, stand_in):
    dashboard.use("agent", keep_steps=1, working_set_steps=1, max_input_tokens=6000)
    stand_in.responses.script += [READ] * 6
    agent = Agent("Helper", model="gpt-5.6", model_settings=THINKS, tools=[read])
    asyncio.run(plain(agent, "Go", run_config=config_of(dashboard.client(), stand_in)))
    assert not stand_in.refusals
    assert "removed]" in json.dumps(stand_in.responses.exchanges[-1].body)


def test_a_history_that_the_provider_holds_is_logged_and_not_trimmed(dashboard, stand_in):
    dashboard.use("window", 0)
    agent = Agent("Helper", model="gpt-5.6", tools=[read])
    config = config_of(dashboard.client(), stand_in)

    async def talk():
        first = await plain(agent, "One", run_config=config)
        stand_in.responses.script += [READ]
        await plain(agent, "Two", run_config=config, previous_response_id=first.last_response_id)

    asyncio.run(talk())
    assert not stand_in.refusals
    calls = dashboard.calls()
    assert [call.turn for call in calls] == [1, 2, 2]
    assert "provider holds" in calls[-1].trim_reasons[0]


def test_a_shared_model_object_asks_for_the_conversation_and_hands_off(dashboard, stand_in):
    names = iter(["a", "a", "b"])
    inner = agents.OpenAIResponsesModel("gpt-4o", openai.AsyncOpenAI(base_url=stand_in.url))
    model = CtxdashModel(inner, lambda: next(names), dashboard.client())
    agent = Agent("Front", model=model, handoffs=[Agent("Billing", model=model)])
    stand_in.responses.script += [Reply(calls=[("transfer_to_billing", {})])]

    async def talk():
        assert (await plain(agent, "One")).last_agent.name == "Billing"
        await plain(agent, "Two")

    asyncio.run(talk())
    assert [call.conversation.name for call in dashboard.calls()] == ["a", "a", "b"]


def test_the_hook_changes_nothing_in_a_request_under_the_default_policy(dashboard, stand_in):
    agent = Agent("Helper", instructions="Be brief.", tools=[read])
    hooked = config_of(dashboard.client(), stand_in)
    bare = RunConfig(model_provider=hooked.model_provider._models)

    async def talk():
        await plain(agent, "Go", run_config=bare)
        await plain(agent, "Go", run_config=hooked)

    asyncio.run(talk())
    first, second = stand_in.responses.exchanges
    assert first.body == second.body


@pytest.mark.parametrize("run", [plain, streamed])
def test_the_providers_error_reaches_the_app_and_the_log(dashboard, stand_in, run):
    stand_in.responses.window = 10
    config = config_of(dashboard.client(), stand_in)
    with pytest.raises(openai.BadRequestError):
        asyncio.run(run(Agent("Helper", model="gpt-4o"), BULK, run_config=config))
    [call] = dashboard.calls()
    assert (call.status, call.error_code) == ("error", "context_length_exceeded")
