from itertools import pairwise

from ctxdash.gateway.log_queue import log_queue
from tests.builders import result
from tests.trim.agent.test_agent import CLAUDE, history_of, listings, source
from tests.upstream import calls_a_tool

STEPS = [("cat src/invoice.py", source("net")), *listings(20)]


def run_one_turn(gateway, provider):
    """Plays a loop of tool calls, and gives the prompts that reached the provider."""
    history = history_of([])
    for number, (command, output) in enumerate(STEPS):
        provider.script = [calls_a_tool(f"c{number}", "run", command=command)]
        response = gateway.ask(history, "run", model=CLAUDE)
        reply = response.parse().choices[0].message
        history += [reply.model_dump(exclude_none=True), result(f"c{number}", output)]
        log_queue.flush()
    return [request["messages"] for request in provider.requests]


def assert_is_valid(prompt):
    unanswered = []
    for before, message in pairwise(prompt):
        if message["role"] == "tool":
            unanswered.remove(message["tool_call_id"])
        else:
            assert not unanswered
            assert message["role"] != before["role"]
            unanswered = [call["id"] for call in message.get("tool_calls", [])]
    assert not unanswered


def test_a_loop_in_one_turn_is_cut_now_and_then_and_only_grows_between(gateway, provider):
    gateway.use("agent", keep_steps=2, working_set_steps=64)
    prompts = run_one_turn(gateway, provider)

    cut = [after for before, after in pairwise(prompts) if after[: len(before)] != before]
    assert 2 <= len(cut) <= len(STEPS) // 3
    for prompt in cut:
        assert [message["role"] for message in prompt].count("tool") == 2
        assert source("net") in prompt[2]["content"]
    for prompt, (_command, output) in zip(prompts[1:], STEPS, strict=False):
        assert_is_valid(prompt)
        assert prompt[:2] == history_of([])
        assert prompt[-1]["content"] == output
    calls = gateway.calls(len(STEPS))
    assert len({call.conversation_id for call in calls}) == 1
    assert calls[-1].was_trimmed


def test_in_shadow_the_loop_is_sent_whole(gateway, provider):
    gateway.use("agent", keep_steps=2, rollout=None)
    prompts = run_one_turn(gateway, provider)
    assert [len(prompt) for prompt in prompts] == list(range(2, 2 * len(STEPS) + 1, 2))
