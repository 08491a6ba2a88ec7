import json
import time

import anthropic
import openai
import pytest

from ctxdash.client import Client, following
from ctxdash.services.savings import savings_sides_of
from ctxdash.store.models import Message
from ctxdash.trim import trim
from tests.builders import assistant, user
from tests.client.conftest import BULK, billed, logged
from tests.protocols.stand_in import Reply
from tests.upstream import completion

HISTORY = [user("One"), assistant("Yes"), user("Two"), assistant("Yes"), user("Three")]
TOOL = {"name": "read", "description": "Reads.", "input_schema": {"type": "object"}}


def ask(client, name="chat", history=HISTORY, **options):
    """Makes a call that no provider sees, and gives the messages that it would have got."""
    with client.call(name, {"model": "gpt-4o", "messages": history}, **options) as call:
        call.response = completion("gpt-4o", "Yes")
    return call.request["messages"]


def test_a_roll_out_fills_both_sides_of_the_savings_page(dashboard):
    dashboard.use("window", 0, rollout=50)
    client = dashboard.client()
    lengths = []
    for number in range(24):
        ask(client, f"c{number}", HISTORY[:1])
        lengths.append(len(ask(client, f"c{number}", HISTORY[:3])))
    dashboard.calls()
    comparison = savings_sides_of(dashboard.project)[0].compare()
    assert len(comparison.treated) == lengths.count(1) > 5
    assert len(comparison.control) == lengths.count(3) > 5
    assert all(each.tokens_after < each.tokens_before for each in comparison.treated)


def test_a_conversation_keeps_its_side_when_the_share_changes(dashboard):
    states = {}
    lengths = []
    for share in (50, 1, 99):
        dashboard.use("window", 0, rollout=share)
        client = dashboard.client(states=states)
        lengths.append([len(ask(client, f"c{number}")) for number in range(8)])
        states = json.loads(json.dumps(states))
    assert lengths[0] == lengths[1] == lengths[2]
    assert set(lengths[0]) == {1, 5}


def test_shadow_sends_everything_and_logs_what_the_policy_would_send(dashboard):
    dashboard.use("summary", 0, 1, rollout=None)
    history = [user(BULK), *HISTORY[1:]]
    assert ask(dashboard.client(summarize=pytest.fail), history=history) is history
    [call] = dashboard.calls()
    assert call.side == "shadow"
    assert call.tokens_after < call.tokens_before - 500


def test_a_change_of_policy_arrives_in_the_background(dashboard):
    client = dashboard.client(refresh_seconds=0.05)
    assert len(ask(client)) == 5
    dashboard.use("window", 0)
    deadline = time.monotonic() + 30
    while len(ask(client)) == 5:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    client._policies._fetches["gpt-4o"].done.wait(30)


def test_the_record_holds_the_history_as_it_was_sent(dashboard):
    history = list(HISTORY)
    with dashboard.client().call("chat", {"model": "gpt-4o", "messages": history}) as call:
        call.response = completion("gpt-4o", "Yes")
        history += [assistant("Yes"), user("Four")]
    assert dashboard.calls()[0].turn == 3


def test_responses_takes_the_sdks_own_items_and_streams(dashboard, stand_in):
    dashboard.use("window", 1, cache="auto")
    client = dashboard.client()
    sdk = openai.OpenAI()
    items = []
    for turn in range(4):
        items.append(user(f"{turn} {BULK}"))
        request = {"model": "gpt-5.6", "input": items, "reasoning": {"effort": "low"}}
        with client.call("chat", request | {"instructions": BULK, "user": openai.omit}) as call:
            for event in sdk.responses.create(**call.request, stream=True):
                call.add_event(event)
        items += event.response.output
    assert len(stand_in.responses.exchanges[-1].body["input"]) == 4
    assert list(map(logged, dashboard.calls())) == list(map(billed, stand_in.responses.exchanges))
    assert Message.objects.count() == 1 + 2 * 4


def test_claudes_loop_goes_on_when_trimming_raises(dashboard, stand_in, monkeypatch, caplog):
    def fails_unless_full(messages, policy, *more, **options):
        assert policy.strategy == "full"
        return trim(messages, policy, *more, **options)

    dashboard.use("window", 0, cache="auto")
    client = dashboard.client()
    sdk = anthropic.Anthropic()
    history = list(HISTORY)
    request = {"model": "claude-opus-5-5", "max_tokens": 2000, "system": BULK, "tools": [TOOL]}
    request |= {"thinking": {"type": "adaptive"}, "messages": history}
    stand_in.messages.model = lambda body: Reply(calls=[("read", {})])
    for _step in range(3):
        with client.call("chat", request) as call:
            call.response = sdk.messages.create(**call.request)
        result = {"type": "tool_result", "tool_use_id": call.response.content[-1].id}
        history += [{"role": "assistant", "content": call.response.content}, user([result])]
        monkeypatch.setattr(following, "trim", fails_unless_full)

    assert [len(each.body["messages"]) for each in stand_in.messages.exchanges] == [1, 3, 5]
    calls = dashboard.calls()
    assert list(map(logged, calls)) == list(map(billed, stand_in.messages.exchanges))
    assert (calls[0].was_marked, calls[0].cache_marks) == (True, None)
    assert calls[1].trim_reasons[0] == "Trimming failed (AssertionError)."
    caplog.clear()


@pytest.mark.parametrize("state", [{"trim": {"strategy": "window"}}, {"trim": 7}, "nonsense"])
def test_a_spoilt_state_spoils_one_call_at_most(dashboard, caplog, state):
    dashboard.use("window", 0)
    client = dashboard.client()
    assert ask(client, state=state)[-1] == HISTORY[-1]
    assert len(ask(client)) == 1
    caplog.clear()


def test_a_history_that_cant_be_read_goes_as_it_came(dashboard, caplog):
    dashboard.use("window", 0)
    history = [{"role": "narrator", "content": "Once"}, *HISTORY]
    assert ask(dashboard.client(), history=history) is history
    dashboard.calls()
    assert "Trimming failed" in caplog.text
    caplog.clear()


@pytest.mark.parametrize(
    ("error", "status"), [(TimeoutError("key sk-1"), "error"), (KeyboardInterrupt(), "aborted")]
)
def test_an_exception_is_logged_and_goes_on(dashboard, error, status):
    request = {"model": "gpt-4o", "messages": HISTORY}
    with pytest.raises(type(error)), dashboard.client().call("chat", request):
        raise error
    assert [call.status for call in dashboard.calls()] == [status]


@pytest.mark.parametrize(("url", "key"), [("", "k"), ("127.0.0.1", "k"), ("http://127.0.0.1", "")])
def test_a_missing_address_or_key_is_told_at_once(monkeypatch, url, key):
    monkeypatch.delenv("CTXDASH_URL", raising=False)
    monkeypatch.delenv("CTXDASH_KEY", raising=False)
    with pytest.raises(ValueError, match="set CTXDASH_"):
        Client(url, key)


def test_an_iterator_of_messages_is_not_used_up(dashboard):
    assert ask(dashboard.client(), history=iter(HISTORY)) == HISTORY


def test_a_request_to_compact_goes_whole(dashboard):
    dashboard.use("window", 0)
    request = {"model": "gpt-5.6", "input": [*HISTORY, {"type": "compaction_trigger"}]}
    with dashboard.client().call("chat", request) as call:
        call.response = {"object": "response", "output": []}
    assert call.request == request
