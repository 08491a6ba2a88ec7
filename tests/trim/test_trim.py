import copy
import json
import subprocess
import sys

import pytest

from ctxdash.prompts.messages import SUMMARY_HEADING
from ctxdash.prompts.tokens import count_text
from ctxdash.trim import Policy, PolicyError, trim
from tests.builders import assistant, calls_tool, chat, result, sized, system, user

ROLLING = Policy("summary", max_turns=2, summary_at=4)


def questions(messages):
    return [int(m["content"].split()[1]) for m in messages if m["content"].startswith("question")]


def play(turns, policy, **options):
    """Each turn's result, with the state carried through JSON as an app would."""
    results, state = [], None
    for turn in range(1, turns + 1):
        results.append(trim(chat(turn), policy, state=state, **options))
        state = json.loads(json.dumps(results[-1].state))
    return results


def test_the_library_imports_no_django():
    code = "import sys, ctxdash.trim; sys.exit(any(m in sys.modules for m in ('django', 'celery')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_full_sends_everything_whatever_the_caps():
    trimmed = trim(chat(30), Policy("full", max_messages=2, max_input_tokens=5))
    assert (trimmed.messages, trimmed.reasons, trimmed.over_budget) == (chat(30), [], False)
    assert trimmed.tokens_after == trimmed.tokens_before


@pytest.mark.parametrize(("max_turns", "kept"), [(0, [10]), (2, [8, 9, 10]), (9, [*range(1, 11)])])
def test_a_window_counts_earlier_turns(max_turns, kept):
    trimmed = trim(chat(10), Policy("window", max_turns=max_turns))
    assert trimmed.messages[0] == system()
    assert questions(trimmed.messages) == kept


def test_system_and_developer_messages_are_sent_wherever_they_stand():
    rule = {"role": "developer", "content": "No refunds."}
    messages = [system(), user("a"), rule, assistant("b"), user("c")]
    assert trim(messages, Policy("window", max_turns=0)).messages == [system(), rule, user("c")]


def test_a_result_never_outlives_its_call():
    messages = [system(), user("1"), calls_tool("x"), result("x"), assistant("2"), user("2")]
    for cap in (3, 4, 5):
        assert trim(messages, Policy("window", max_messages=cap)).messages == [system(), user("2")]


def test_anthropics_tool_results_start_no_turn():
    use = assistant([{"type": "tool_use", "id": "x", "name": "f", "input": {}}])
    answer = user([{"type": "tool_result", "tool_use_id": "x", "content": "ok"}])
    messages = [user("old"), assistant("hm"), user("go"), use, answer]
    assert trim(messages, Policy("window", max_turns=0)).messages == messages[2:]


def test_the_summary_folds_each_turn_once():
    folds = []

    def summarize(previous, messages):
        folds.append((previous, questions(messages)))
        return f"summary {len(folds)}"

    results = play(12, ROLLING, summarize=summarize)
    assert folds == [("", [1, 2, 3]), ("summary 1", [4, 5, 6]), ("summary 2", [7, 8, 9])]
    assert results[4].messages == chat(5)
    assert [questions(r.messages) for r in results[5:9]] == [
        [4, 5, 6], [4, 5, 6, 7], [4, 5, 6, 7, 8], [7, 8, 9],
    ]  # fmt: skip


def test_the_summary_suits_strict_templates_and_keeps_the_prefix_between_folds():
    sixth, seventh = play(7, ROLLING)[-2:]
    assert [m["role"] for m in sixth.messages] == ["system", *["user", "assistant"] * 3, "user"]
    assert sixth.messages[0] == system()
    assert sixth.messages[1]["content"].startswith(SUMMARY_HEADING)
    assert seventh.messages[: len(sixth.messages)] == sixth.messages


@pytest.mark.parametrize("answer", [RuntimeError("429, key sk-secret"), "", None])
def test_a_failed_summary_loses_nothing_and_is_retried_ever_more_rarely(answer):
    attempts = []

    def summarize(previous, messages):
        attempts.append(len(messages))
        if isinstance(answer, Exception):
            raise answer
        return answer

    results = play(20, ROLLING, summarize=summarize)
    assert [r.messages for r in results] == [chat(turn) for turn in range(1, 21)]
    assert len(attempts) == 4  # At turns 6, 7, 9 and 13.
    assert "summary failed" in results[5].reasons[0]
    assert "secret" not in str(results[5])


def test_an_edit_discards_the_summary_but_a_new_system_prompt_does_not():
    state = trim(chat(6), ROLLING, summarize=lambda *_: "old").state
    edited, reworded = chat(7), [system("It is Tuesday."), *chat(7)[1:]]
    edited[1] = user("question 100")
    sent = [
        trim(m, ROLLING, state, summarize=lambda *_: "new").messages for m in (edited, reworded)
    ]
    assert [messages[1]["content"].split()[-1] for messages in sent] == ["new", "old"]


def test_a_long_summary_is_cut_to_its_cap():
    policy = Policy("summary", max_turns=2, summary_at=4, summary_max_tokens=20)
    trimmed = trim(chat(6), policy, summarize=lambda *_: "很长的摘要。" * 100)
    assert 15 < count_text(trimmed.state["summary"]["text"]) <= 20


@pytest.mark.parametrize(
    ("opening", "filler", "needed"),
    [
        (
            "Hello! My account is AC-7731 and we pay net 45. I am allergic to peanuts.",
            "Could you explain option {n} a little more? I read the guide and found it vague.",
            ["AC-7731", "net 45", "peanuts"],
        ),
        (
            "你好！我的订单号是A88231，货到付款。我对花生过敏。",
            "第{n}种方案能再讲讲吗？说明书写得不太清楚。",
            ["A88231", "花生"],
        ),
    ],
)
def test_the_extractive_summary_carries_early_facts_through_many_folds(opening, filler, needed):
    messages, state = [system(), user(opening)], None
    for turn in range(60):
        messages += [
            assistant("It depends on how you mean to use it. " * 6),
            user(filler.format(n=turn)),
        ]
        trimmed = trim(messages, Policy("summary", 4, 6, summary_max_tokens=120), state)
        state = trimmed.state
    assert all(fact in trimmed.messages[1]["content"] for fact in needed)
    assert trimmed.tokens_after < trimmed.tokens_before / 4


def test_a_budget_counts_the_system_prompt_and_tools():
    messages = [system(sized(297))]
    for turn in range(10):
        messages += [user(sized(50, turn)), assistant(sized(50, turn))]
    tools = [{"type": "function", "function": {"name": "f", "description": sized(100)}}]
    policy = Policy("budget", budget_pct=70)
    bare = trim(messages[:-1], policy, input_limit=1000)
    assert (bare.tokens_after, len(bare.messages)) == (650, 8)
    assert len(trim(messages[:-1], policy, tools=tools, input_limit=1000).messages) == 6


def test_a_budget_needs_a_known_limit():
    messages = [user(sized(2000)), assistant("ok"), user("and?")]
    policy = Policy("budget", budget_pct=1)
    assert trim(messages, policy, model="gpt-4o").messages == [user("and?")]
    unknown = trim(messages, policy, model="shop-bot")
    assert unknown.messages == messages
    assert "limit is unknown" in unknown.reasons[0]


def agent_turn(steps):
    work = [m for n in range(steps) for m in (calls_tool(f"s{n}"), result(f"s{n}", sized(100)))]
    return [system(), user("the task"), *work]


def test_a_long_agent_turn_is_cut_between_steps():
    messages = agent_turn(10)
    trimmed = trim(messages, Policy("budget", max_input_tokens=300))
    assert trimmed.messages == messages[:2] + messages[-4:]
    assert not trimmed.over_budget


def test_a_follow_up_keeps_the_end_of_a_previous_turn_that_is_too_long():
    messages = [*agent_turn(10), assistant("Shall I go on?"), user("yes")]
    sent = trim(messages, Policy("budget", max_input_tokens=100)).messages
    assert sent == [system(), user("the task"), assistant("Shall I go on?"), user("yes")]


def test_what_must_be_sent_goes_out_even_over_the_cap():
    messages = agent_turn(3)
    trimmed = trim(messages, Policy("window", max_input_tokens=10))
    assert trimmed.messages == messages[:2] + messages[-2:]
    assert trimmed.over_budget


def test_messages_pass_through_untouched():
    messages = chat(20)
    messages[-1] |= {
        "content": [{"type": "image_url", "image_url": {"url": "x"}}],
        "extra": {"a": 1},
    }
    original = copy.deepcopy(messages)
    assert trim(messages, Policy()).messages[-1] == original[-1]
    assert messages == original


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"max_turns": 12}, "summary_at"),
        ({"strategy": "window", "max_turns": -1}, "max_turns"),
        ({"strategy": "budget", "budget_pct": 101}, "budget_pct"),
        ({"max_messages": 0}, "max_messages"),
        ({"max_turns": "8"}, "max_turns"),
        ({"strategy": "magic"}, "strategy"),
    ],
)
def test_a_bad_policy_names_its_field(settings, field):
    with pytest.raises(PolicyError) as raised:
        Policy(**settings)
    assert raised.value.field == field


def test_only_the_thresholds_in_use_are_validated():
    assert str(Policy("window", max_turns=20, budget_pct=0)) == "window (MAX_TURNS 20)"
