"""No request is refused, though the policy changes, or is lost, at any call of a random agent."""

import asyncio
import os
import random

import pytest
from agents import Agent
from langgraph.checkpoint.memory import InMemorySaver

from ctxdash.client.policies import ActivePolicy, Policies
from ctxdash.trim import STRATEGIES, Policy
from tests.client import test_langchain as langchain
from tests.client import test_openai_agents as agents_sdk
from tests.client.test_openai_agents import no_tracing  # noqa: F401
from tests.protocols.stand_in import Reply

SEEDS = range(int(os.environ.get("CTXDASH_TEST_CLIENT_SEEDS", "1")))
TURNS = 5


@pytest.fixture(params=SEEDS)
def chance(request, monkeypatch):
    chance = random.Random(request.param)
    active = None

    def sometimes_another(self, model):
        nonlocal active
        if active is None or chance.random() < 0.25:
            policy = Policy(
                chance.choice(list(STRATEGIES)),
                max_turns=chance.randint(0, 1),
                summary_at=2,
                keep_steps=1,
                max_input_tokens=chance.choice([None, 5000, 9000]),
                cache=chance.choice(["off", "auto", "1h"]),
            )
            active = ActivePolicy(policy, 1, chance.choice([0, 100, 100, 100]))
        return None if chance.random() < 0.1 else active

    monkeypatch.setattr(Policies, "get", sometimes_another)
    return chance


def script_a_turn(provider, chance):
    for _step in range(chance.randint(0, 3)):
        calls = [("read", {"path": f"{chance.random()}.py"})] * chance.randint(1, 2)
        provider.script.append(Reply(chance.choice(["", "Reading."]), calls))
    provider.script.append(Reply(redacts=chance.random() < 0.3))


@pytest.mark.parametrize("kind", langchain.MODELS)
def test_langchain(dashboard, stand_in, chance, kind):
    api, model = langchain.MODELS[kind]
    provider = getattr(stand_in, api)
    saver = InMemorySaver()
    for turn in range(TURNS):
        script_a_turn(provider, chance)
        langchain.invoke(langchain.agent_of(model(), dashboard.client(), saver), f"Task {turn}")
    assert not stand_in.refusals
    assert len(dashboard.calls()) == len(provider.exchanges)


@pytest.mark.parametrize(
    ("api", "model", "settings"),
    [("responses", "gpt-5.6", agents_sdk.THINKS), ("chat", "deepseek-reasoner", agents_sdk.COUNTS)],
)
def test_the_agents_sdk(dashboard, stand_in, chance, api, model, settings):
    provider = getattr(stand_in, api)
    agent = Agent("Helper", model=model, model_settings=settings, tools=[agents_sdk.read])
    config = agents_sdk.config_of(dashboard.client(), stand_in, api)

    async def talk():
        items = []
        for turn in range(TURNS):
            script_a_turn(provider, chance)
            run = chance.choice([agents_sdk.plain, agents_sdk.streamed])
            items.append({"role": "user", "content": f"Task {turn}"})
            items = (await run(agent, items, run_config=config)).to_input_list()

    asyncio.run(talk())
    assert not stand_in.refusals
    assert len(dashboard.calls()) == len(provider.exchanges)
