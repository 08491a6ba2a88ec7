"""Rules that hold for any history under any policy."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ctxdash.messages import read_messages
from ctxdash.replay import StoredMessage, TracedCall, replay_conversation
from ctxdash.trim import STRATEGIES, Policy, trim
from ctxdash.usage import Usage
from tests.builders import assistant, calls_tool, result, sized, system, user

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
sizes = st.integers(6, 120)


@st.composite
def histories(draw):
    messages = [system()] if draw(st.booleans()) else []
    for turn in range(draw(st.integers(1, 9))):
        messages.append(user(sized(draw(sizes), turn)))
        for step in range(draw(st.integers(0, 3))):
            ids = [f"{turn}.{step}.{n}" for n in range(draw(st.integers(1, 2)))]
            messages += [calls_tool(*ids), *(result(i, sized(draw(sizes))) for i in ids)]
        messages.append(assistant(sized(draw(sizes), turn)))
    return messages


@st.composite
def policies(draw):
    max_turns = draw(st.integers(0, 4))
    return Policy(
        draw(st.sampled_from(sorted(set(STRATEGIES) - {"full"}))),
        max_turns=max_turns,
        summary_at=max_turns + draw(st.integers(1, 3)),
        budget_pct=draw(st.integers(10, 100)),
        max_input_tokens=draw(st.none() | st.integers(20, 900)),
        max_messages=draw(st.none() | st.integers(1, 20)),
        summary_max_tokens=draw(st.integers(5, 12)),
    )


def live(history, policy):
    state = None
    for at, message in enumerate(history):
        if message["role"] == "assistant":
            trimmed = trim(
                history[:at], policy, state, summarize=lambda *_: sized(99), input_limit=1000
            )
            state = trimmed.state
            yield history[:at], trimmed


@seeded
@given(histories(), policies())
def test_every_result_is_a_request_that_providers_accept(history, policy):
    for request, trimmed in live(history, policy):
        roles = [m["role"] for m in trimmed.messages if m["role"] != "system"]
        assert roles[0] == "user"
        assert "user user" not in " ".join(roles)
        assert trimmed.messages[-1] is request[-1]
        assert [m for m in request if m["role"] == "user"][-1] in trimmed.messages
        assert (system() in request) == (trimmed.messages[0] == system())
        waiting = set()
        for message in trimmed.messages:
            if message["role"] == "tool":
                waiting.remove(message["tool_call_id"])
            else:
                assert not waiting
                waiting = {call["id"] for call in message.get("tool_calls", [])}
        assert not waiting


@seeded
@given(histories(), policies())
def test_the_caps_hold_unless_the_result_says_otherwise(history, policy):
    budget = 10 * policy.budget_pct if policy.strategy == "budget" else 10**6
    for _, trimmed in live(history, policy):
        assert trimmed.tokens_after == trim(trimmed.messages, Policy("full")).tokens_before
        fits = trimmed.tokens_after <= min(budget, policy.max_input_tokens or budget)
        fits &= len(trimmed.messages) <= (policy.max_messages or 10**6)
        assert fits != trimmed.over_budget


@seeded
@given(histories(), policies())
def test_replay_plans_what_the_library_sends(history, policy):
    stored = [StoredMessage(m.kind, m.tokens, m.fingerprint) for m in read_messages(history)]
    sent = list(live(history, policy))
    calls = [
        TracedCall(
            [[0, len(request)]], Usage(t.tokens_before), None, None, len(request), input_limit=1000
        )
        for request, t in sent
    ]
    replayed = replay_conversation(stored, calls, policy)
    assert [(r.usage.input_tokens, r.plan.message_count) for r in replayed] == [
        (trimmed.tokens_after, len(trimmed.messages)) for _, trimmed in sent
    ]
