import pytest

from ctxdash.prompts.input_limit import InputLimit, reply_tokens_of
from ctxdash.prompts.messages import read_messages
from ctxdash.prompts.tool_schemas import count_tools
from ctxdash.providers.catalog import find_listing
from ctxdash.trim import Policy, trim
from ctxdash.trim.history import History
from ctxdash.trim.limits import caps_of
from tests.builders import assistant, calls_tool, result, sized, system, user

THOUGHT = " word" * 300
THINKING = {"type": "thinking", "thinking": THOUGHT, "signature": "sig"}
DONE = {"type": "text", "text": "Done."}
COMPACTION = {"type": "compaction", "content": "So far: the stock was audited."}


def tokens_of(messages, model="", **fields):
    return [m.tokens for m in History.read(messages, model=model, request_fields=fields).parsed]


@pytest.mark.parametrize(
    "reply",
    [
        assistant("Done.", reasoning_content=THOUGHT),
        assistant("Done.", reasoning=THOUGHT, reasoning_details=[{"text": THOUGHT}]),
        assistant("Done.", reasoning_content=THOUGHT, thinking_blocks=[THINKING]),
        assistant([THINKING, DONE]),
        assistant([{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}, DONE]),
        assistant([{"type": "thinking", "thinking": "", "signature": "E" * 2030}, DONE]),
        assistant([{"type": "redacted_thinking", "data": "E" * 2030}, DONE]),
        assistant([{"type": "reasoning", "summary": [], "content": [{"text": THOUGHT}]}, DONE]),
        assistant(
            [
                {
                    "type": "reasoning",
                    "summary": [{"type": "summary_text", "text": "In short."}],
                    "encrypted_content": "gAAAA" + "x" * 2695,
                },
                DONE,
            ]
        ),
    ],
)
def test_reasoning_counts_once_and_changes_nothing_else(reply):
    plain, reasoned = read_messages([assistant("Done."), reply])
    assert reasoned.tokens == plain.tokens + 300
    assert (reasoned.fingerprint, reasoned.text) == (plain.fingerprint, "Done.")


def three_turns(**reasoning):
    messages = []
    for turn in "abc":
        messages += [user(turn), calls_tool(turn) | reasoning, result(turn)]
    return messages


def clearing(keep):
    return {"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}}


@pytest.mark.parametrize(
    ("model", "fields", "turns"),
    [
        ("", {}, 3),
        ("our-own-model", {}, 3),
        ("claude-3-7-sonnet-20250219", {}, 1),
        ("claude-opus-4-1", {}, 1),
        ("claude-opus-4-20250514", {}, 1),
        ("anthropic/claude-sonnet-4.5", {}, 1),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", {}, 1),
        ("claude-opus-4-5-20251101", {}, 3),
        ("claude-sonnet-4-6", {}, 3),
        ("claude-fable-5", {}, 3),
        ("claude-sonnet-4-5", clearing("all"), 3),
        ("claude-opus-5", clearing({"type": "thinking_turns", "value": 2}), 2),
        ("gpt-4o", {}, 0),
        ("o3", {}, 1),
        ("gpt-5-2025-08-07", {}, 1),
        ("gpt-5.5", {"reasoning": {"context": "auto"}}, 1),
        ("gpt-5.4", {"reasoning": {"context": "all_turns"}}, 3),
        ("gpt-5.6-sol", {}, 3),
        ("gpt-5.6-sol", {"reasoning": {"context": "current_turn"}}, 1),
        ("deepseek-v4-pro", {}, 3),
        ("glm-4.7", {}, 1),
        ("glm-4.7", {"thinking": {"clear_thinking": False}}, 3),
        ("kimi-k2.6", {"thinking": {"keep": "all"}}, 3),
        ("qwen3.6-plus", {}, 1),
        ("qwen3.6-plus", {"chat_template_kwargs": {"preserve_thinking": True}}, 3),
        ("gpt-5", {"reasoning": [], "thinking": 1, "context_management": [{"edits": 1}]}, 1),
    ],
)
def test_reasoning_counts_in_the_turns_that_the_model_bills(model, fields, turns):
    with_reasoning = tokens_of(three_turns(reasoning_content=THOUGHT), model, **fields)
    added = [a - b for a, b in zip(with_reasoning, tokens_of(three_turns()), strict=True)]
    assert added[1::3] == [0] * (3 - turns) + [300] * turns


def test_deepseek_bills_no_reasoning_without_tools():
    messages = [user("a"), assistant("b", reasoning_content=THOUGHT), user("c")]
    assert tokens_of(messages, "deepseek-v4-pro")[1] == 5
    assert tokens_of(messages, "deepseek-v4-pro", tools=[{"name": "look"}])[1] == 305


def test_a_cap_holds_with_resent_reasoning():
    messages = [system(), user("Audit the stock.")]
    for step in range(10):
        messages += [calls_tool(f"k{step}") | {"reasoning_content": THOUGHT}, result(f"k{step}")]
    policy = Policy("budget", max_input_tokens=1500)
    trimmed = trim(messages, policy, model="deepseek-reasoner")
    resent = sum(300 for message in trimmed.messages if message.get("reasoning_content"))
    assert trimmed.tokens_before > 3000
    assert 0 < resent < trimmed.tokens_after <= 1500


def test_a_copy_of_a_message_is_sized_by_what_it_holds_and_where_it_stands():
    reply = assistant([THINKING, DONE])
    history = History.read([user("a"), reply, user("b"), dict(reply)], model="claude-haiku-4-5")
    assert [m.tokens for m in history.parsed] == [5, 6, 5, 306]
    assert [m.tokens for m in history.parsed_as(map(dict, history.raw))] == [5, 6, 5, 306]
    assert history.parsed_as([*history.raw[:3], assistant([DONE])])[3].tokens == 6
    assert history.first(2).parsed[1].tokens == 306


def test_all_before_the_last_compaction_counts_as_nothing_but_the_systems():
    question = user(sized(100))
    alone = tokens_of([assistant([COMPACTION, DONE])])
    blocks = [THINKING, {"type": "text", "text": THOUGHT}, COMPACTION, DONE]
    messages = [system(), question, assistant([COMPACTION]), question, assistant(blocks), question]
    assert tokens_of(messages) == [7, 0, 0, 0, *alone, 100]
    assert tokens_of([question]) == [100]  # Its parsed form is shared, and wasn't changed.


def test_a_failed_compaction_replaces_nothing():
    failed = assistant([{"type": "compaction", "content": None}, DONE])
    assert tokens_of([user(sized(100)), failed, user("Go on.")])[0] == 100


def test_an_encrypted_compaction_has_a_size_and_an_identity():
    blocks = [{"type": "compaction", "encrypted_content": letter * 6000} for letter in "xy"]
    first, second = read_messages([assistant([block]) for block in blocks])
    assert 1000 < first.tokens < 1020
    assert first.fingerprint != second.fingerprint


def tool(name, **more):
    return {"name": name, "description": THOUGHT, "input_schema": {"type": "object"}, **more}


TOOLS = [tool("search"), tool("refund", defer_loading=True), tool("ship", defer_loading=True)]
REFERENCE = {"type": "tool_reference", "tool_name": "refund"}
FOUND = {"type": "tool_search_tool_search_result", "tool_references": [REFERENCE]}


@pytest.mark.parametrize("fields", [None, {"tools": TOOLS}])
@pytest.mark.parametrize(
    "loader",
    [
        user([{"type": "tool_result", "tool_use_id": "a", "content": [REFERENCE]}]),
        assistant([{"type": "tool_search_tool_result", "content": FOUND}]),
        system([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "refund"}}]),
    ],
)
def test_a_deferred_tool_counts_once_it_is_loaded(loader, fields):
    def tool_tokens(messages):
        history = History.read(messages, request_fields=fields)
        in_messages = sum(m.tokens for m in history.parsed) - sum(tokens_of(messages))
        return history.tool_tokens(TOOLS) + in_messages

    assert tool_tokens([user("a")]) == count_tools(TOOLS[:1])
    assert tool_tokens([user("a"), loader, loader]) == pytest.approx(
        count_tools([tool("search"), tool("refund")]), abs=2
    )


def test_a_compaction_unloads_tools_unless_it_names_them():
    loader = user([{"type": "tool_result", "tool_use_id": "a", "content": [REFERENCE]}])
    naming = COMPACTION | {"tool_changes": [{"type": "tool_addition", "tool": REFERENCE}]}
    assert History.read([loader, assistant([COMPACTION])]).tool_tokens(TOOLS) < 400
    assert History.read([loader, assistant([naming])]).tool_tokens(TOOLS) > 600


def test_a_namespace_counts_the_tools_that_it_does_not_defer():
    assert 300 < count_tools([{"type": "namespace", "name": "shop", "tools": TOOLS}]) < 400


@pytest.mark.parametrize(
    ("model", "reply", "cap"),
    [
        ("gpt-4", None, 6553),
        ("gpt-4", 500, 6553),
        ("gpt-4", 4000, 3772),
        ("gpt-4", 8192, 6553),
        ("gpt-4", 10**9, 6553),
        ("claude-haiku-4-5", 64_000, 122_400),
        ("gpt-5", 128_000, 217_600),
        ("gpt-5.6-sol", 128_000, 737_600),
        ("gemini-2.5-pro", 500_000, 838_860),
    ],
)
def test_the_budget_leaves_room_for_a_reply_that_shares_the_window(model, reply, cap):
    listing = find_listing(model)
    limit = InputLimit(listing.input_limit, reply_allowance=listing.reply_allowance)
    assert caps_of(Policy("budget", budget_pct=80), limit.leaving_room(reply)).tokens == cap


def test_a_stated_cap_is_not_lowered_for_the_reply():
    policy = Policy("window", max_input_tokens=6000)
    assert caps_of(policy, InputLimit(8192).leaving_room(4000)).tokens == 6000


def test_the_length_of_the_reply_is_read_from_any_api():
    for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
        assert reply_tokens_of({"max_tokens": None, name: 4000}) == 4000
    for odd in (0, -1, True, "many", [1], float("nan"), float("inf"), 10**30):
        assert reply_tokens_of({"max_tokens": odd}) is None
