import json
from itertools import pairwise

import pytest

from ctxdash.trim import Policy, trim
from ctxdash.trim.outline import CLEARED_RESULT
from tests.builders import assistant, calls_tool, chat, result, sized, system, user


def play(history, policy, **options):
    results, state = [], None
    for at, message in enumerate(history):
        if message["role"] == "assistant":
            results.append(trim(history[:at], policy, state, **options))
            state = json.loads(json.dumps(results[-1].state))
    return results


def cuts(results):
    """How often a prompt wasn't the one before it with more added."""
    return sum(b.messages[: len(a.messages)] != a.messages for a, b in pairwise(results))


def agent_run(steps, tokens=300):
    history = [system(), user("Fix the build.")]
    for n in range(steps):
        history += [calls_tool(f"s{n}"), result(f"s{n}", f"ticket_{n:02}" + " word" * tokens)]
    return [*history, assistant("Done.")]


def test_it_sends_the_task_then_notes_then_recent_turns_and_cuts_rarely():
    results = play(chat(31), Policy("layered", 2, 8))
    assert cuts(results) == 3
    assert results[-1].messages[:2] == chat(1)
    assert [m["role"] for m in results[-1].messages[2:5]] == ["assistant", "user", "assistant"]


def test_over_budget_it_first_clears_old_bulky_results():
    sent = trim(agent_run(6)[:-1], Policy("layered", budget_pct=50), input_limit=3000).messages
    results = [m for m in sent if m["role"] == "tool"]
    assert [m["content"] == CLEARED_RESULT for m in results] == [True] * 5 + [False]
    assert results[0]["tool_call_id"] == "s0"
    assert all(f"ticket_{n:02}" in str(sent) for n in range(6))


def test_anthropics_results_are_cleared_in_their_own_form():
    use = assistant([{"type": "tool_use", "id": "x", "name": "f", "input": {}}])
    block = {"type": "tool_result", "tool_use_id": "x", "content": sized(900), "is_error": False}
    sent = trim(
        [user("go"), use, user([block]), assistant("ok"), user("and?")],
        Policy("layered", max_input_tokens=300),
    )
    assert user([block | {"content": CLEARED_RESULT}]) in sent.messages


def test_one_long_turn_stays_within_its_cap_by_rare_cuts_and_forgets_no_fact():
    results = play(agent_run(60, tokens=100), Policy("layered", max_input_tokens=2500))
    assert max(r.tokens_after for r in results) <= 2500
    assert 2 <= cuts(results) <= 8
    assert user("Fix the build.") in results[-1].messages
    assert all(f"ticket_{n:02}" in str(results[-1].messages) for n in range(60))


@pytest.mark.parametrize("strategy", ["layered", "selective"])
def test_a_finished_task_gives_way_to_the_next_and_leaves_its_facts(strategy):
    history = [
        user("Can you tidy the shed? The lock code is 4821."),
        *chat(20)[2:],
        assistant("ok"),
    ]
    history[8] = user("Now paint the fence.")
    policy = Policy(strategy, 2, 4, summary_max_tokens=1, top_k=0)
    state = trim(history[:9], policy, task_finished=True).state
    sent = trim(history[:-1], policy, state).messages
    assert sent[0] == user("Now paint the fence.")
    assert ("4821" in sent[1]["content"], "shed" in str(sent)) == (True, False)


def test_a_failed_summary_keeps_the_turns_and_is_made_good_later():
    answers = iter([RuntimeError(), "first", "second"])

    def summarize(previous, messages):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return f"{answer}: {messages[0]['content']} on"

    failed, retried = play(chat(8), Policy("layered", 2, 4), summarize=summarize)[-2:]
    assert failed.messages == chat(6)
    assert failed.reasons == [
        "The summary failed: RuntimeError. Its turns stay while the caps allow."
    ]
    assert retried.messages[2]["content"].endswith("first: question 1 on")


def test_an_edit_discards_the_pins():
    history = chat(9)
    history[3] = user("The code is 4821.")
    state = trim(history, Policy("layered", 2, 4)).state
    history[3] = user("The code is 9999.")
    again = trim(history, Policy("layered", 2, 4), state)
    assert ("9999" in str(again.messages), "4821" in str(again.messages)) == (True, False)
    assert "edited" in again.reasons[-1]


THINKING = {"type": "thinking", "thinking": "hm", "signature": "abc"}


def thinks(text):
    return assistant([THINKING, {"type": "text", "text": text}])


def test_a_cut_removes_the_signed_thinking_that_it_voids_and_says_so():
    history = [user("1"), assistant("a"), user("2"), thinks("b"), user("3")]
    trimmed = trim(history, Policy("window", max_turns=1))
    assert trimmed.messages[1] == assistant([{"type": "text", "text": "b"}])
    assert "signed thinking" in trimmed.reasons[-1]
    assert trim(history, Policy("window", max_turns=2)).messages[3] == history[3] == thinks("b")


def test_thinking_that_was_signed_after_the_last_cut_stays():
    history = [m for n in range(9) for m in (user(f"q{n}"), thinks(f"a{n}"))]
    results = play(history, Policy("layered", 2, 5))
    assert cuts(results) == 1
    assert [THINKING in m["content"] for m in results[-1].messages[3::2]] == [
        False,
        False,
        True,
        True,
    ]


def test_a_tool_loop_with_signed_thinking_is_never_cut_midway():
    history = [user("old"), assistant(sized(500)), user("go")]
    for n in range(5):
        history += [calls_tool(f"s{n}") | {"content": [THINKING]}, result(f"s{n}", sized(100))]
    results = play([*history, assistant("Done.")], Policy("budget", max_input_tokens=300))[1:]
    assert cuts(results) == 0
    assert results[-1].messages == history[2:]
    assert results[-1].over_budget


def test_thinking_that_starts_late_in_a_loop_keeps_the_prefix_that_it_signed():
    policy, steps = Policy("budget", max_input_tokens=300), [user("Go.")]
    for n in range(20):
        steps += [calls_tool(f"c{n}"), result(f"c{n}", sized(50, n))]
    before = trim(steps, policy).messages
    thought = calls_tool("last") | {"thinking_blocks": [THINKING]}
    assert trim([*steps, thought, result("last")], policy).messages[:-2] == before


def test_finishing_a_task_that_is_still_sent_adds_nothing():
    said = [user("Refund order 55501."), assistant("Done."), user("Another thing.")]
    assert trim(said, Policy("selective"), task_finished=True).messages == said


@pytest.mark.parametrize("strategy", ["layered", "summary"])
def test_state_for_a_turn_that_was_edited_away_is_discarded(strategy):
    policy, said = Policy(strategy, 0, 1), chat(3)
    edited = trim([*said[:-1], assistant("More.")], policy, trim(said, policy).state)
    assert "edited" in edited.reasons[-1]
