import copy
import json
from datetime import timedelta

import pytest

from ctxdash.trim import STRATEGIES, Policy, PolicyError, trim
from tests.builders import START, assistant, calls_tool, chat, result, sized, system, user

CLAUDE, GPT = "claude-sonnet-4-5", "gpt-5.6-sol"
SHORT, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
AUTO = Policy("full", cache="auto")
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {}}}]


def marked(message, mark=SHORT, field="cache_control"):
    return message | {"content": [{"type": "text", "text": message["content"], field: mark}]}


def marks_of(messages, field="cache_control"):
    """The text of each marked block, with its lifetime."""
    blocks = [b for m in messages if isinstance(m["content"], list) for b in m["content"]]
    return {
        str(block.get("text") or block.get("content")): block[field].get("ttl", "")
        for block in blocks
        if field in block
    }


def play(requests, policy=AUTO, gaps=None, model=CLAUDE, **more):
    state, now, results = None, START, []
    for messages, minutes in zip(requests, gaps or [1] * len(requests), strict=True):
        now += timedelta(minutes=minutes)
        results.append(trim(messages, policy, state, model=model, now=now, **more))
        state = json.loads(json.dumps(results[-1].state))
    return results


def chats(turns):
    return [chat(turn) for turn in range(1, turns + 1)]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_nothing_is_added_until_it_is_turned_on(strategy):
    trimmed = trim(chat(30), Policy(strategy), model=CLAUDE)
    assert (marks_of(trimmed.messages), trimmed.request) == ({}, {})
    noted = {"time"} if strategy == "agent" else set()  # It times its cuts by pauses.
    assert set(trimmed.state.get("cache", ())) == noted


def test_an_unknown_setting_is_refused():
    with pytest.raises(PolicyError, match="choose off, auto, 5m, 1h"):
        Policy(cache="on")


def test_the_system_prompt_and_the_tail_are_marked_on_a_copy():
    messages = chat(3)
    original = copy.deepcopy(messages)
    trimmed = trim(messages, AUTO, model=CLAUDE)
    assert marks_of(trimmed.messages) == {"Be brief.": "", "question 3": ""}
    assert (messages, trimmed.tokens_after) == (original, trimmed.tokens_before)
    assert trimmed.reasons == ["Added 2 cache mark(s)."]


@pytest.mark.parametrize("model", [None, "shop-bot", "deepseek-chat", "gemini-2.5-pro", "gpt-4"])
def test_nothing_is_added_for_a_model_that_may_refuse_it(model):
    trimmed = trim(chat(3), Policy("full", cache="1h"), model=model)
    assert (trimmed.messages, trimmed.request) == (chat(3), {})


@pytest.mark.parametrize("strategy", ["summary", "layered"])
def test_the_notes_are_marked_too(strategy):
    sent = play(chats(9), Policy(strategy, 2, 6, cache="auto"))[-1].messages
    notes = 2
    assert [at for at, m in enumerate(sent) if marks_of([m])] == [0, notes, len(sent) - 1]


@pytest.mark.parametrize("strategy", ["window", "selective"])
def test_a_history_that_moves_every_turn_is_not_written(strategy):
    sent = play(chats(9), Policy(strategy, 2, top_k=0, cache="auto"))[-1].messages
    assert marks_of(sent) == {"Be brief.": ""}


def test_a_moving_history_is_written_where_tool_loops_read_it():
    messages = [system()]
    for turn in range(5):
        messages += [user(f"job {turn}"), calls_tool("a"), result("a"), assistant("Done.")]
    sent = trim([*messages, user("more")], Policy("window", 1, cache="auto"), model=CLAUDE).messages
    assert "more" in marks_of(sent)


def test_a_system_prompt_that_keeps_changing_leaves_only_the_tools_to_mark():
    requests = [[system(f"It is {turn}:00."), *chat(turn)[1:]] for turn in range(1, 4)]
    last = play(requests, tools=TOOLS)[-1]
    assert marks_of(last.messages) == {}
    assert last.request == {"tools": [TOOLS[0] | {"cache_control": SHORT}]}


def test_where_the_app_rewrites_its_last_turn_the_mark_goes_before_it():
    requests = [[*chat(turn)[:-1], user(f"passages, and question {turn}")] for turn in (1, 2, 3)]
    assert marks_of(play(requests)[-1].messages) == {"Be brief.": "", "answer 2": ""}


def test_one_edit_or_a_side_call_is_no_habit():
    edited = [system(), user("another start"), *chat(4)[2:]]
    title = [user("Name this chat.")]
    results = play([*chats(3), title, edited])
    assert "question 4" in marks_of(results[-1].messages)


def test_many_parallel_results_keep_the_last_entry_within_reach():
    ids = [f"call{number}" for number in range(12)]
    messages = [*chat(2), calls_tool(*ids), *(result(each, each) for each in ids)]
    sent = trim(messages, AUTO, model=CLAUDE).messages
    assert set(marks_of(sent)) == {"Be brief.", "question 2", "call11"}


@pytest.mark.parametrize(
    ("gaps", "ttl"),
    [
        ([1] * 12, ""),
        ([12] * 12, "1h"),
        ([1] * 8 + [20, 1, 1, 1], ""),  # One pause is no habit.
        ([1, 1, 1, 20] * 3, "1h"),
    ],
)
def test_auto_takes_the_lifetime_from_the_pauses(gaps, ttl):
    assert marks_of(play(chats(12), gaps=gaps)[-1].messages)["question 12"] == ttl


def test_the_tail_is_not_written_when_no_lifetime_outlasts_the_pauses():
    assert "question 5" not in marks_of(play(chats(5), gaps=[200] * 5)[-1].messages)


@pytest.mark.parametrize(("setting", "ttl"), [("5m", ""), ("1h", "1h")])
def test_a_stated_lifetime_is_used_whatever_the_pauses(setting, ttl):
    sent = play(chats(6), Policy("full", cache=setting), gaps=[12] * 6)[-1].messages
    assert set(marks_of(sent).values()) == {ttl}


def test_the_apps_own_marks_count_against_the_limit():
    messages = chat(6)
    for at in (1, 3, 5):
        messages[at] = marked(messages[at])
    assert len(marks_of(trim(messages, AUTO, model=CLAUDE, request={}).messages)) == 4
    # A top-level mark takes the fourth, and one that can't be seen might.
    top_level = {"cache_control": SHORT}
    assert trim(messages, AUTO, model=CLAUDE, request=top_level).messages == messages
    assert trim(messages, AUTO, model=CLAUDE).messages == messages


def test_no_long_mark_follows_a_short_one():
    messages = [marked(system()), *chat(2)[1:]]
    request = {"cache_control": SHORT}
    longer = trim(messages, Policy("full", cache="1h"), model=CLAUDE, request=request)
    assert marks_of(longer.messages) == {"Be brief.": "1h"}
    assert longer.request == {"cache_control": LONG}

    messages = [system(), marked(user("a document"), LONG), *chat(2)[2:]]
    sent = trim(messages, Policy("full", cache="5m"), model=CLAUDE).messages
    assert marks_of(sent) == {"Be brief.": "1h", "a document": "1h", "question 2": ""}


def test_an_empty_message_is_never_marked():
    messages = [*chat(1), calls_tool("a"), result("a", "")]
    assert trim(messages, AUTO, model=CLAUDE).messages[-1] == result("a", "")


def test_anthropics_own_form_is_marked_in_its_own_places():
    use = {"type": "tool_use", "id": "a", "name": "lookup", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "a", "content": "found"}
    messages = [user("Look it up."), assistant([use]), user([answer])]
    trimmed = trim(messages, AUTO, model=CLAUDE, system="Be brief.")
    assert trimmed.messages == [*messages[:2], user([answer | {"cache_control": SHORT}])]
    assert trimmed.request == {"system": marked(system())["content"]}
    assert trim(messages, Policy("full"), system="Be brief.").request == {}


def test_openai_gets_breakpoints_on_input_only_and_never_a_lifetime():
    sent = play(chats(9), Policy("summary", 2, 6, cache="1h"), model=GPT)[-1].messages
    assert marks_of(sent, "prompt_cache_breakpoint") == {"Be brief.": "", "question 8": ""}
    assert marks_of(sent) == {}


def test_a_cache_key_lasts_and_is_shared_only_with_a_cacheable_system_prompt():
    def keys(opening, first, model=GPT):
        requests = [[opening, user(first), *chat(turn)[2:]] for turn in (1, 2, 3)]
        return {each.request.get("prompt_cache_key") for each in play(requests, model=model)}

    long = system(sized(2000))
    assert len(keys(long, "Hi") | keys(long, "Hello")) == 1
    assert len(keys(system(), "Hi") | keys(system(), "Hello")) == 2
    assert None not in keys(long, "Hi") | keys(system(), "Hi", "gpt-4o")
    assert keys(long, "Hi", "gpt-4o") == keys(long, "Hi", CLAUDE) == {None}
    assert trim(chat(1), AUTO, model=GPT, request={"prompt_cache_key": "own"}).request == {}


@pytest.mark.parametrize(
    ("policy", "holder"),
    [
        (Policy("window", 2), "Be brief."),
        (Policy("summary", 2, 4), "[Summary noted]"),
        (Policy("layered", 2, 4), "[Summary of the earlier conversation]"),
    ],
)
def test_a_cut_moves_the_apps_mark_even_with_cache_off(policy, holder):
    messages = chat(9)
    messages[3] = marked(messages[3], LONG)
    trimmed = trim(messages, policy)
    [(text, ttl)] = marks_of(trimmed.messages).items()
    assert (text.startswith(holder), ttl) == (True, "1h")
    assert "Moved 1 cache mark(s) out of the dropped messages." in trimmed.reasons


def test_a_moved_mark_keeps_its_kind_and_needs_no_system_prompt():
    breakpoint_on_first = marked(user("start"), {"mode": "explicit"}, "prompt_cache_breakpoint")
    sent = trim([breakpoint_on_first, *chat(5)[2:]], Policy("window", 1)).messages
    assert marks_of(sent, "prompt_cache_breakpoint") == {"question 4": ""}


def test_a_cleared_tool_result_keeps_its_mark():
    bulky = marked(result("a", sized(400)))
    messages = [*chat(4), calls_tool("a"), bulky, assistant("Found."), user("Next?")]
    sent = trim(messages, Policy("layered", 1, 2)).messages
    assert marks_of(sent) == {"[Result cleared to save space]": ""}


def test_a_mark_that_cannot_be_written_is_not_reported():
    request = {"instructions": sized(3000)}
    trimmed = trim([user("Hi")], AUTO, model=GPT, request=request)
    assert trimmed.messages == [user("Hi")]
    assert trimmed.reasons == []


@pytest.mark.parametrize("cache", ["off", "auto", "1h"])
def test_a_moved_system_message_puts_no_long_mark_after_a_short_one(cache):
    reminder = marked(system("Be brief."), LONG)
    messages = [user("One"), reminder, assistant("1"), user("Two"), assistant("2")]
    messages += [marked(user("Three")), assistant("3"), user("Four")]
    policy = Policy("window", max_turns=1, cache=cache)
    sent = trim(messages, policy, model=CLAUDE, system=sized(3000)).messages
    assert [message["role"] for message in sent] == ["user", "system", "assistant", "user"]
    lifetimes = list(marks_of(sent).values())
    assert "Three" in marks_of(sent)
    assert lifetimes == sorted(lifetimes, reverse=True)
