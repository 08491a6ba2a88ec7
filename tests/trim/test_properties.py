"""Rules that hold for any history under any policy."""

import json
from dataclasses import replace
from hashlib import md5

from hypothesis import given, settings
from hypothesis import strategies as st

from ctxdash.facts import FactReader, Facts
from ctxdash.prompts.input_limit import InputLimit
from ctxdash.prompts.messages import read_messages
from ctxdash.providers.usage import Usage
from ctxdash.replay import PreparedConversation, StoredCall, StoredMessage, replay
from ctxdash.trim import STRATEGIES, Policy, trim
from ctxdash.trim.agent.pieces import read_pieces
from tests.builders import assistant, calls_tool, result, sized, system, user

seeded = settings(derandomize=True, max_examples=250, deadline=None, database=None)
LIMIT = 3000
FACTS = [
    "",
    "",
    "My order is TH-{n}.",
    "我对{n}号花生过敏。",
    "Sorry, my order is actually TH-{n}.",
    "See a/b_{n}.py",
]


def said(draw, turn, most=120):
    fact = draw(st.sampled_from(FACTS)).format(n=4000 + turn)
    return f"{fact} {sized(draw(st.integers(6, most)), turn)}"


@st.composite
def histories(draw):
    messages = [system()] if draw(st.booleans()) else []
    for turn in range(draw(st.integers(1, 9))):
        messages.append(user(said(draw, turn)))
        for step in range(draw(st.integers(0, 3))):
            ids = [f"{turn}.{step}.{n}" for n in range(draw(st.integers(1, 2)))]
            messages += [calls_tool(*ids), *(result(i, said(draw, turn + step, 300)) for i in ids)]
        messages.append(assistant(said(draw, turn), seen=turn))
    return messages


@st.composite
def policies(draw):
    max_turns = draw(st.integers(0, 4))
    return Policy(
        draw(st.sampled_from(sorted(set(STRATEGIES) - {"full"}))),
        max_turns=max_turns,
        summary_at=max_turns + draw(st.integers(1, 3)),
        budget_pct=draw(st.integers(10, 100)),
        max_input_tokens=draw(st.none() | st.integers(20, 1500)),
        max_messages=draw(st.none() | st.integers(1, 20)),
        summary_max_tokens=draw(st.integers(5, 12)),
        top_k=draw(st.none() | st.integers(0, 3)),
        keep_steps=draw(st.integers(1, 4)),
        working_set_steps=draw(st.sampled_from([1, 32, 5000])),
        pin_max_tokens=draw(st.none() | st.integers(1, 200)),
    )


def live(history, policy, summarize=lambda *_: sized(99)):
    state = None
    for at, message in enumerate(history):
        if message["role"] == "assistant":
            trimmed = trim(history[:at], policy, state, summarize=summarize, input_limit=LIMIT)
            state = json.loads(json.dumps(trimmed.state))
            yield history[:at], trimmed


def failing(previous, messages):
    return ""


summarisers = st.sampled_from([None, failing, lambda *_: sized(99)])


@seeded
@given(histories(), policies(), summarisers)
def test_every_result_is_a_request_that_providers_accept(history, policy, summarize):
    for request, trimmed in live(history, policy, summarize):
        roles = [m["role"] for m in trimmed.messages if m["role"] != "system"]
        assert roles[0] == "user"
        assert "user user" not in " ".join(roles)
        assert "assistant assistant" not in " ".join(roles)
        assert (
            policy.strategy not in ("selective", "layered", "agent")
            or next(m for m in request if m["role"] == "user") in trimmed.messages
        )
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
@given(histories(), policies(), summarisers)
def test_the_caps_hold_unless_what_must_be_sent_breaks_them(history, policy, summarize):
    budget = (
        LIMIT * policy.budget_pct // 100 if "budget_pct" in STRATEGIES[policy.strategy] else 10**6
    )
    most_tokens, most_messages = (
        min(budget, policy.max_input_tokens or budget),
        policy.max_messages or 99,
    )
    for request, trimmed in live(history, policy, summarize):
        assert trimmed.tokens_after == size(trimmed.messages)
        fits = trimmed.tokens_after <= most_tokens and len(trimmed.messages) <= most_messages
        assert fits != trimmed.over_budget
        least = trim(request, replace(policy, max_input_tokens=1), summarize=summarize).messages
        assert fits or size(least) > most_tokens or len(least) > most_messages


def size(messages):
    return trim(messages, Policy("full")).tokens_before


@seeded
@given(histories(), policies())
def test_replay_plans_what_the_library_sends(history, policy):
    parsed = read_messages(history)
    facts_at, hashed = FactReader(parsed), lambda key: md5(key.encode()).hexdigest()
    stored = [
        StoredMessage(
            m.kind,
            m.tokens,
            m.fingerprint,
            Facts.load(facts_at(at).dump(hashed)),
            text=m.text,
            pieces=read_pieces(m, facts_at(at)).dump(hashed),
        )
        for at, m in enumerate(parsed)
    ]
    sent = list(live(history, policy))
    calls = [
        StoredCall(
            [[0, len(request)]],
            Usage(t.tokens_before),
            None,
            None,
            len(request),
            limit=InputLimit(LIMIT),
        )
        for request, t in sent
    ]
    replayed = replay(
        PreparedConversation(stored, calls, has_text=True), policy, model_writes_summaries=True
    )
    for (request, trimmed), outcome in zip(sent, replayed, strict=True):
        kept = [at for at, m in enumerate(request) if any(m is other for other in trimmed.messages)]
        assert [at for at in range(len(request)) if not outcome.plan.fate(at)] == kept
        assert outcome.plan.message_count == len(trimmed.messages)
        # A corrected value is taken to grow by its placeholder, though it may not.
        corrected = str(trimmed.messages).count("[corrected]")
        # A recap's headings are taken at their longest, and its parts are counted apart.
        headings = sum(
            4 + 2 * len(cut.recap.listed) + 5 * len(cut.recap.excerpts)
            for cut in outcome.plan.cuts
            if cut.recap
        )
        error = outcome.input_tokens - trimmed.tokens_after
        assert -headings / 2 <= error <= 5 * corrected + headings
