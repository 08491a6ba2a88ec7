"""What no cut may do to a request, under any strategy."""

import pytest

from ctxdash.trim import STRATEGIES, Policy, trim
from tests.builders import assistant, calls_tool, chat, result, sized, system, user

CUTTING = [name for name in STRATEGIES if name != "full"]
every_strategy = pytest.mark.parametrize("strategy", CUTTING)


def text(words):
    return {"type": "text", "text": words}


def step(number, *beside, tokens=300):
    call = {"type": "tool_use", "id": f"t{number}", "name": "read", "input": {"n": number}}
    answer = {"type": "tool_result", "tool_use_id": f"t{number}", "content": sized(tokens, number)}
    return [assistant([call]), user([answer, *map(text, beside)])]


def steps(first, stop):
    return [message for number in range(first, stop) for message in step(number)]


@every_strategy
@pytest.mark.parametrize("cap", range(4, 12))
def test_results_after_two_replies_keep_both_calls(strategy, cap):
    history = [*chat(3), calls_tool("a"), calls_tool("b"), result("a"), result("b")]
    history += [calls_tool("c"), result("c")]
    sent = trim(history, Policy(strategy, max_messages=cap)).messages
    called = [call["id"] for message in sent for call in message.get("tool_calls", ())]
    assert called == [message["tool_call_id"] for message in sent if message["role"] == "tool"]


@every_strategy
def test_a_late_result_of_a_server_tool_keeps_its_call(strategy):
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    asks, answer = step(5)
    asks_again, last_answer = step(6)
    history = [user("Go."), *steps(0, 5), assistant([search, *asks["content"]]), answer]
    history += [assistant([found, *asks_again["content"]]), last_answer]
    sent = trim(history, Policy(strategy, max_messages=3)).messages
    assert len(sent) < len(history)
    assert sent[-4:] == history[-4:]


@every_strategy
def test_the_users_latest_words_beside_a_result_are_sent_within_the_cap(strategy):
    reminder = "<system-reminder>Keep the list of tasks up to date.</system-reminder>"
    history = [user("Delete the old tables."), *step(0), *step(1, "Hm, spare the blue one")]
    history += [*step(2, reminder), *steps(3, 12)]
    trimmed = trim(history, Policy(strategy, max_input_tokens=1200))
    assert "Hm, spare the blue one" in str(trimmed.messages)
    assert trimmed.tokens_after <= 1200


def test_words_beside_every_result_dont_pile_up():
    history = [user("Go.")]
    for number in range(40):
        history += step(number, sized(100, number))
    trimmed = trim(history, Policy("budget", max_input_tokens=1500))
    assert trimmed.tokens_after <= 1500
    assert trimmed.messages[-1] == history[-1]


@every_strategy
def test_system_messages_keep_their_order_in_places_that_anthropic_takes(strategy):
    history = []
    for turn in range(12):
        history += [user(sized(200, turn)), system(f"rule {turn}"), assistant(sized(200, turn))]
    history.append(user("And now?"))
    policy = Policy(strategy, max_turns=1, summary_at=2, max_input_tokens=1500)
    sent = trim(history, policy, model="claude-opus-5").messages
    assert len(sent) < len(history)
    rules = [message["content"] for message in sent if message["role"] == "system"]
    assert rules == [f"rule {turn}" for turn in range(12)]
    roles = "".join(message["role"][0] for message in sent)
    assert not roles.startswith("s")
    assert "as" not in roles
    assert "su" not in roles


def test_system_messages_stay_put_for_other_models():
    history = [user("a"), system("rule"), assistant("b"), *chat(3)[1:]]
    sent = trim(history, Policy("window", max_turns=1), model="gpt-4o").messages
    assert sent[0] == system("rule")


@every_strategy
def test_a_compaction_and_all_before_it_are_left_alone(strategy):
    asks, answer = step(3)
    compaction = {"type": "compaction", "content": "So far: three files read."}
    compacted = [user("Go."), *steps(0, 3), assistant([compaction, *asks["content"]]), answer]
    history = [*compacted, *steps(4, 12), assistant("Done."), *chat(8)[1:]]
    policy = Policy(strategy, max_turns=1, summary_at=2, max_input_tokens=2000)
    sent = trim(history, policy).messages
    assert sent[: len(compacted)] == compacted
    assert len(sent) < len(history)


@pytest.mark.parametrize("strategy", ["summary", "layered", "agent"])
def test_our_own_replies_have_reasoning_only_where_the_apps_do(strategy):
    def sent_replies(**more):
        history = [user("Order 7001, please.")]
        for turn in range(12):
            history += [assistant(sized(300, turn), **more), user(f"And order {turn}?")]
        policy = Policy(strategy, max_turns=1, summary_at=2, max_input_tokens=1500)
        sent = trim(history, policy).messages
        return [m for m in sent if m["role"] == "assistant" and m not in history]

    assert {"reasoning_content" in m for m in sent_replies(reasoning_content="Hm.")} == {True}
    assert {"reasoning_content" in m for m in sent_replies()} == {False}


@every_strategy
def test_claude_codes_project_rules_outlast_the_first_turn(strategy):
    rules = "<system-reminder>\nCLAUDE.md: never push to main.\n</system-reminder>"
    history = [user([text(rules), text("Fix the build.")])]
    for turn in range(12):
        history += [assistant(sized(300, turn)), user(f"And test {turn}?")]
    trimmed = trim(history, Policy(strategy, max_turns=1, summary_at=2, max_input_tokens=1000))
    assert any(m["content"] in (rules, history[0]["content"]) for m in trimmed.messages)
    assert trimmed.tokens_after <= 1000


@every_strategy
@pytest.mark.parametrize(
    ("before", "opening"),
    [
        ([], "This session is being continued from a previous conversation."),
        ([user("Fix the build.")], "Another language model started to solve this problem."),
    ],
    ids=["Claude Code", "Codex"],
)
def test_a_coding_agents_own_summary_outlasts_every_cut(strategy, before, opening):
    summary = f"{opening} {sized(200, 99)}"
    history = [*before, user(summary)]
    for turn in range(12):
        history += [assistant(sized(300, turn)), user(f"And test {turn}?")]
    trimmed = trim(history, Policy(strategy, max_turns=1, summary_at=2, max_input_tokens=1200))
    assert [message["content"] for message in trimmed.messages].count(summary) == 1
    assert trimmed.tokens_after <= 1200


def test_a_cut_doesnt_join_a_later_turn_to_a_compactions_results():
    asks, answer = step(0)
    compaction = {"type": "compaction", "content": "So far: nothing."}
    history = [assistant([compaction, *asks["content"]]), answer, assistant("Done."), *chat(4)[1:]]
    sent = trim(history, Policy("window", max_turns=1)).messages
    assert [message["role"][0] for message in sent] == list("auauau")
