from decimal import Decimal

import pytest

from ctxdash.dashboard.conversations.curves import billed_parts
from ctxdash.lib.numbers import percent
from ctxdash.prompts.messages import SUMMARY_ACKNOWLEDGEMENT, SUMMARY_HEADING
from ctxdash.services.projects import ensure_project
from ctxdash.store.models import Call, Conversation, Message
from tests.builders import (
    assistant,
    call,
    calls_tool,
    chat,
    claude_usage,
    failed_call,
    result,
    sized,
    system,
    textbook_chat,
    usage,
    user,
)
from tests.conftest import everything_stored


@pytest.mark.parametrize("reported", [True, False])
def test_the_worked_example(record, reported):
    record(textbook_chat(reported=reported))
    inputs = dict(Call.objects.values_list("turn", "input_tokens"))
    assert [inputs[turn] for turn in (1, 5, 10, 20)] == [550, 1550, 2800, 5300]
    assert percent(Conversation.objects.get().growth, signed=True) == "+864%"
    last = Call.objects.last()
    assert last.usage_source == ("reported" if reported else "estimated")
    assert (last.resent_tokens, last.resent_cost_usd) == (4750, Decimal("0.011875"))


def test_each_message_is_stored_once_however_often_it_is_resent(record):
    history = [system()]
    for turn in range(30):
        history.append(user("yes"))
        record(call(history, "OK", conversation_id="c", minute=turn))
        history.append(assistant("OK"))
    assert Message.objects.count() == 61
    assert (Call.objects.last().ranges, Call.objects.last().turn) == ([[0, 60]], 30)


def test_a_changing_system_prompt_does_not_store_the_history_again(record):
    for turn in range(1, 6):
        messages = [system(f"Time: {turn}"), *chat(turn)[1:]]
        record(call(messages, f"answer {turn}", conversation_id="c", minute=turn))
    assert Message.objects.count() == 15


def test_no_text_is_stored_by_default(record):
    messages = [
        system("Pelican rules"),
        user("Walrus question"),
        calls_tool("x"),
        result("x", "Ibex"),
    ]
    url = "https://llm.example/v1?key=FAKE-123"
    record(call(messages, "Otter answer", url=url), failed_call(messages, url=url))
    stored = everything_stored()
    assert "lookup" in stored
    assert not [
        word for word in ("Pelican", "Walrus", "Ibex", "Otter", "FAKE-123") if word in stored
    ]


def test_kept_text_is_redacted_and_storable(record, project):
    project.keep_text = True
    project.save()
    text = "Walrus, mail a@example.com ab\x00cd \ud83d"
    record(call([user(text)], usage=usage(9, note="a\x00b"), user="u\x00", tags=["t\x00"]))
    assert Message.objects.first().text == "Walrus, mail [EMAIL] ab\ufffdcd \ufffd"
    assert "example.com" not in everything_stored()


def test_two_projects_hash_one_message_differently(record):
    record(call([user("hi")]))
    record(call([user("hi")]), into=ensure_project("other"))
    assert len(set(Message.objects.values_list("digest"))) == 4


def test_recording_twice_changes_nothing(record):
    anonymous = {"response": {"usage": usage(9)}}
    unnamed = {"messages": [user("a"), assistant("b")]}
    records = [
        textbook_chat(3),
        unnamed,
        unnamed,
        anonymous,
        anonymous,
        call(chat(1)),
        call(chat(2), id="x"),
    ]
    assert record(*records).added == 9
    before = everything_stored()
    assert record(*records).duplicates == 9
    assert everything_stored() == before


def test_a_transcript_that_has_grown_adds_only_its_new_calls(record):
    record(textbook_chat(3))
    assert record(textbook_chat(5)).added == 2
    assert (Message.objects.count(), Conversation.objects.get().call_count) == (11, 5)


def test_the_raw_usage_is_kept_and_a_reported_cost_wins(record):
    raw = usage(1000, 100, cost=0.5, surprise={"a": 1})
    record(call(chat(1), usage=raw))
    stored = Call.objects.get()
    assert (stored.raw_usage, stored.cost_usd, stored.cost_source) == (
        raw,
        Decimal("0.5"),
        "reported",
    )


def test_missing_counts_are_estimated_and_labelled(record):
    record(call([system(), user("Hello there")], "Hi there", usage={"prompt_tokens": 20}))
    stored = Call.objects.get()
    assert (stored.input_tokens, stored.output_tokens, stored.usage_source) == (20, 2, "partial")


def test_a_refused_call_costs_nothing_and_leaves_unpriced_traffic_unpriced(record):
    record(failed_call(chat(1), model="shop-bot"), call(chat(1), model="shop-bot", minute=1))
    refused = Call.objects.first()
    assert (refused.status, refused.input_tokens, refused.cost_usd) == ("error", 0, 0)
    assert Conversation.objects.get().cost_usd is None


def test_resent_history_is_priced_as_it_was_billed(record):
    messages = [system(sized(1000)), user(sized(1000)), assistant(sized(1000)), user(sized(497))]
    record(call(messages, model="claude-sonnet-4-5", usage=claude_usage(500, 2000, 1000)))
    # The first 1,000 of the history were read from the cache, and the rest written to it.
    assert Call.objects.get().resent_cost_usd == Decimal("0.0003") + Decimal("0.00375")


def test_the_parts_of_a_prompt(record):
    summary = [user(f"{SUMMARY_HEADING}\nThey want a refund."), assistant(SUMMARY_ACKNOWLEDGEMENT)]
    work = [user(sized(30)), calls_tool("x"), result("x", sized(70)), assistant(sized(20))]
    logged = call([system(sized(100)), *summary, *work, user(sized(17))])
    logged["request"]["tools"] = [{"type": "function", "function": {"name": "lookup"}}]
    record(logged)
    stored = Call.objects.get()
    parts = billed_parts(stored)
    assert [parts[name] for name in ("system", "tool_results", "new", "unattributed")] == [
        100,
        70,
        20,
        0,
    ]
    assert parts["summary"] == 24
    assert parts["tools"] > 0
    assert (sum(parts.values()), stored.turn) == (stored.input_tokens, 2)


@pytest.mark.parametrize("order", [1, -1])
def test_a_prompt_that_was_not_logged_is_unattributed_in_any_order_of_arrival(record, order):
    messages = textbook_chat(40)["messages"][1:]
    for turn in range(40)[::order]:
        billed = usage(3000 + round(1.2 * (53 + 250 * turn)))
        reply = messages[2 * turn + 1]["content"]
        record(
            call(messages[: 2 * turn + 1], reply, usage=billed, conversation_id="c", minute=turn)
        )
    last = Call.objects.last()
    assert last.scale == pytest.approx(1.2, abs=0.01)
    assert billed_parts(last)["unattributed"] == pytest.approx(3000, abs=60)
    assert (last.turn, Message.objects.count()) == (40, 80)


def test_a_transcript_exported_again_is_known_without_its_id_or_its_old_system_prompt(record):
    earlier, later = (textbook_chat(turns) | {"id": None} for turns in (2, 3))
    later["messages"][0] = system("Today is Tuesday.")
    assert (record(earlier).added, record(later).added, Conversation.objects.count()) == (2, 1, 1)


def test_usage_that_comes_late_replaces_the_estimate(record):
    record(call(chat(1), id="a"))
    assert record(call(chat(1), id="a", usage=usage(1000))).completed["usage"] == 1
    record(call(chat(1), id="a"))
    assert (Call.objects.get().input_tokens, Conversation.objects.get().peak_input_tokens) == (
        1000,
        1000,
    )


def test_a_retry_may_share_the_id_of_its_failure(record):
    for _ in range(2):
        record(failed_call(chat(1), id="a"), call(chat(1), id="a", usage=usage(9), minute=1))
    assert [c.status for c in Conversation.objects.get().calls.all()] == ["error", "ok"]


def test_a_stream_that_breaks_off_is_charged_for_what_it_wrote(record):
    events = [
        {"type": "message_start", "message": {"usage": claude_usage(500, output=1)}},
        {"type": "content_block_start", "content_block": {"type": "text", "text": sized(1004)}},
    ]
    record({"response_events": events})
    stored = Call.objects.get()
    assert (stored.status, stored.output_tokens, stored.usage_source) == (
        "aborted",
        1000,
        "partial",
    )
    assert stored.resent_tokens is None


def test_asking_for_a_summary_is_an_ordinary_turn(record):
    asked = [
        user("Summary of our conversation so far?"),
        assistant("Summary of our conversation: hi"),
    ]
    record({"messages": [user("hi"), assistant("hello"), *asked, user("ok"), assistant("bye")]})
    assert [(c.turn, c.breakdown.summary) for c in Call.objects.all()] == [(1, 0), (2, 0), (3, 0)]


def test_growth_leaves_out_a_greeting_and_a_closing_side_call(record):
    transcript = textbook_chat(20, reported=True)
    transcript["messages"].insert(1, assistant("Welcome!"))
    record(transcript, call([user("Title?")], conversation_id="textbook", minute=99))
    assert Conversation.objects.get().growth == 5300 / 550 - 1
