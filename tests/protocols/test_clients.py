"""The vendors' own clients, through a real gateway to the strict stand-ins."""

import asyncio
import json

import agents
import anthropic
import openai
import pytest

from ctxdash.store.models import Conversation
from tests.protocols.apps import SCHEMA, TOOL
from tests.protocols.stand_in import Chat, Messages, Reply

plain_and_streamed = pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])
QUESTIONS = [f"What is in part {number}?" for number in range(4)]
ANSWER = "It holds the invoice's total, which is added up row by row. 合计"
CALLS = 2 * len(QUESTIONS)


def script(stand_in):
    """Each turn has two parallel calls, and then an answer."""
    calls = [("run", {"command": "cat part.py"}), ("run", {"command": "ls"})]
    stand_in.script = [Reply("Looking.", calls), Reply(ANSWER)] * len(QUESTIONS)


def run(command: str) -> str:
    """Runs a command."""
    return f"The output of {command}."


def billed(usage):
    """Gives whole input, cache reads, cache writes and output, from any of the three APIs."""
    if "prompt_tokens" in usage:
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        return usage["prompt_tokens"], cached, 0, usage["completion_tokens"]
    if "input_tokens_details" in usage:
        cached = usage["input_tokens_details"]["cached_tokens"]
        return usage["input_tokens"], cached, 0, usage["output_tokens"]
    read = usage["cache_read_input_tokens"]
    written = usage["cache_creation_input_tokens"]
    return usage["input_tokens"] + read + written, read, written, usage["output_tokens"]


def check_trimmed_and_logged(gateway, stand_in):
    assert [exchange.refusal for exchange in stand_in.exchanges] == [None] * CALLS
    last = json.dumps(stand_in.exchanges[-1].body)
    assert 1 <= last.count("The output of ls.") < len(QUESTIONS)
    assert QUESTIONS[-1] in last
    calls = sorted(gateway.calls(CALLS), key=lambda call: call.pk)
    logged = [
        (call.input_tokens, call.cache_read_tokens, call.cache_write_tokens, call.output_tokens)
        for call in calls
    ]
    assert logged == [billed(exchange.response["usage"]) for exchange in stand_in.exchanges]
    assert any(call.cache_read_tokens for call in calls)
    assert all(call.status == "ok" and call.cost_usd > 0 for call in calls)
    assert [call.turn for call in calls] == [1, 1, 2, 2, 3, 3, 4, 4]
    assert Conversation.objects.count() == 1


@pytest.fixture
def claude(gateway):
    with anthropic.Anthropic(base_url=gateway.url, api_key=gateway.key, max_retries=0) as client:
        yield client


@plain_and_streamed
def test_anthropic_runs_tool_loops_with_signed_thinking(gateway, upstream, claude, streams):
    gateway.use("window", 1, cache="5m")
    script(upstream.messages)
    history = []
    request = {
        "model": "claude-opus-5-5",
        "max_tokens": 500,
        "system": "Be careful. " * 1500,
        "thinking": {"type": "adaptive"},
        "tools": [TOOL | {"input_schema": SCHEMA}],
        "messages": history,
    }

    def ask():
        if streams:
            with claude.messages.stream(**request) as stream:
                message = stream.get_final_message()
        else:
            message = claude.messages.create(**request)
        history.append({"role": "assistant", "content": message.content})
        return message.content

    for question in QUESTIONS:
        history.append({"role": "user", "content": question})
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": run(**block.input)}
            for block in ask()
            if block.type == "tool_use"
        ]
        history.append({"role": "user", "content": results})
        assert ask()[-1].text == ANSWER
    check_trimmed_and_logged(gateway, upstream.messages)


def test_anthropic_counts_tokens_and_reads_errors(gateway, upstream, claude):
    request = {"model": "claude-opus-5-5", "messages": [{"role": "user", "content": "One two"}]}
    assert claude.messages.count_tokens(**request).input_tokens == 2
    assert gateway.calls() == []
    upstream.messages = Messages(window=1)
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long: 2 tokens > 1"):
        claude.messages.create(**request, max_tokens=5)
    with pytest.raises(anthropic.AuthenticationError) as refused:
        claude.with_options(api_key="ctx_wrong").messages.create(**request, max_tokens=5)
    assert refused.value.body["error"]["type"] == "authentication_error"


def test_anthropic_betas_reach_the_provider(gateway, upstream, claude):
    messages = [{"role": "user", "content": "Hello"}]
    claude.beta.messages.create(
        model="claude-opus-5-5", max_tokens=5, messages=messages, betas=["compact-2026-01-12"]
    )
    headers = upstream.messages.exchanges[0].headers
    assert headers["anthropic-beta"] == "compact-2026-01-12"
    assert "sk-FAKE-123" in str(headers)
    assert gateway.key not in str(headers)


@plain_and_streamed
def test_openai_runs_tool_loops_on_responses(gateway, upstream, streams):
    gateway.use("window", 1, cache="5m")
    script(upstream.responses)
    history = []
    request = {
        "model": "gpt-5.6",
        "instructions": "Be careful. " * 1500,
        "reasoning": {"effort": "low"},
        "store": False,
        "tools": [TOOL | {"type": "function", "parameters": SCHEMA}],
        "input": history,
    }

    def ask():
        response = gateway.client.responses.create(**request, stream=streams)
        if streams:
            response = list(response)[-1].response
        history.extend(response.output)
        return response

    for question in QUESTIONS:
        history.append({"role": "user", "content": question})
        for call in ask().output[-2:]:
            result = {"call_id": call.call_id, "output": run(**json.loads(call.arguments))}
            history.append({"type": "function_call_output", **result})
        assert ask().output_text == ANSWER
    check_trimmed_and_logged(gateway, upstream.responses)


def test_openai_may_leave_the_history_with_the_provider(gateway, upstream):
    gateway.use("window", 1)
    previous = openai.omit
    for question in QUESTIONS:
        request = {"model": "gpt-5.6", "input": question, "previous_response_id": previous}
        with gateway.client.responses.stream(**request) as stream:
            previous = stream.get_final_response().id
    exchanges = upstream.responses.exchanges
    assert [exchange.body["input"] for exchange in exchanges] == QUESTIONS
    logged = sorted(call.input_tokens for call in gateway.calls(len(QUESTIONS)))
    assert logged == [exchange.response["usage"]["input_tokens"] for exchange in exchanges]
    assert Conversation.objects.count() == 1


@plain_and_streamed
@pytest.mark.parametrize("model", ["gpt-4o", "deepseek-v4-pro"])
def test_openai_runs_tool_loops_on_chat(gateway, upstream, model, streams):
    gateway.use("summary", 1, 2)
    script(upstream.chat)
    history = []
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]

    def ask():
        completions = gateway.client.chat.completions
        if streams:
            with completions.stream(model=model, messages=history, tools=tools) as stream:
                completion = stream.get_final_completion()
        else:
            completion = completions.create(model=model, messages=history, tools=tools)
        message = completion.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        return message

    for question in QUESTIONS:
        history.append({"role": "user", "content": question})
        for call in ask().tool_calls:
            output = run(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": output})
        assert ask().content == ANSWER
    check_trimmed_and_logged(gateway, upstream.chat)


def test_a_stream_outlives_a_refusal_of_our_stream_options(gateway, upstream):
    upstream.chat = Chat(takes_stream_options=False)
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
    for _ in range(2):
        chunks = gateway.client.chat.completions.create(**request, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Done."
    assert len(upstream.refusals) == 1
    assert len(gateway.calls(2)) == 2


@plain_and_streamed
@pytest.mark.parametrize("api", ["responses", "chat"])
def test_the_agents_sdk_runs_tool_loops(gateway, upstream, api, streams):
    gateway.use("window", 1, cache="auto")
    script(getattr(upstream, api))
    agents.set_tracing_disabled(True)
    agent = agents.Agent(
        name="Mender",
        instructions="Be careful.",
        model="gpt-5.6",
        tools=[agents.function_tool(run)],
    )

    async def talk(client):
        provider = agents.OpenAIProvider(openai_client=client, use_responses=api == "responses")
        config = agents.RunConfig(model_provider=provider, tracing_disabled=True)
        history = []
        async with client:
            for question in QUESTIONS:
                history.append({"role": "user", "content": question})
                if streams:
                    result = agents.Runner.run_streamed(agent, history, run_config=config)
                    assert [event async for event in result.stream_events()]
                else:
                    result = await agents.Runner.run(agent, history, run_config=config)
                assert result.final_output == ANSWER
                history = result.to_input_list()

    url = f"{gateway.url}/v1"
    asyncio.run(talk(openai.AsyncOpenAI(base_url=url, api_key=gateway.key, max_retries=0)))
    check_trimmed_and_logged(gateway, getattr(upstream, api))
