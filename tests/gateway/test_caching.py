import json

import openai
import pytest

from ctxdash.replay import replay
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import CacheRule, Conversation, Fault, Upstream
from ctxdash.trim import Policy
from tests.builders import chat, sized, system, user
from tests.gateway.conftest import turns
from tests.upstream import refusal

CLAUDE = "claude-sonnet-4-5"
MARK = {"type": "ephemeral"}


def marked_positions(request, field="cache_control"):
    return [at for at, message in enumerate(request["messages"]) if field in json.dumps(message)]


def long_chat(turn):
    return [system(sized(1500)), *chat(turn)[1:]]


def test_full_history_gets_marks_and_loses_nothing(gateway, provider):
    gateway.use("full", cache="auto")
    gateway.ask(long_chat(3), "c", model=CLAUDE)
    [sent] = provider.requests
    assert marked_positions(sent) == [0, 5]
    assert sent["messages"][5]["content"] == [
        {"type": "text", "text": "question 3", "cache_control": MARK}
    ]
    [call] = gateway.calls(1)
    assert (call.was_marked, call.was_trimmed, call.cache_marks) == (True, False, None)


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"cache": "off"}, {}),
        ({"cache": "auto", "rollout": None}, {}),
        ({"cache": "auto"}, {"X-Ctxdash-Skip-Trim": "true"}),
    ],
)
def test_nothing_is_added_unless_the_policy_applies(gateway, provider, settings, headers):
    gateway.use("full", **settings)
    gateway.ask(long_chat(3), "c", headers, model=CLAUDE)
    assert provider.requests == [{"model": CLAUDE, "messages": long_chat(3)}]


def test_an_upstream_that_takes_no_cache_fields_gets_none(gateway, provider):
    Upstream.objects.create(name="strict", base_url=provider.url, takes_cache_fields=False)
    gateway.use("full", cache="auto")
    gateway.ask(long_chat(3), "c", model=CLAUDE)
    gateway.ask(chat(3), "d", model="gpt-4o")
    assert [set(request) for request in provider.requests] == [{"model", "messages"}] * 2
    assert provider.requests[0]["messages"] == long_chat(3)


def test_an_unknown_model_is_marked_once_the_admin_describes_it(gateway, provider):
    gateway.use("full", cache="auto")
    gateway.ask(long_chat(3), "c", model="shop-bot")
    CacheRule.objects.create(model="shop-bot", kind="cache_control")
    gateway.ask(long_chat(4), "c", model="shop-bot")
    assert [marked_positions(request) for request in provider.requests] == [[], [0, 7]]


def test_a_conversation_keeps_one_cache_key_and_the_apps_own_wins(gateway, provider):
    gateway.use("window", 1, cache="auto")
    gateway.talk(*turns(1, 4))
    gateway.talk(*turns(5, 5), name="other")
    gateway.ask(chat(2), "own", prompt_cache_key="mine")
    keys = [request["prompt_cache_key"] for request in provider.requests]
    assert len(set(keys[:4])) == 1
    assert keys[4] != keys[0]
    assert keys[5] == "mine"


def test_a_refused_request_goes_again_unmarked_and_later_ones_go_once(gateway, provider):
    gateway.use("window", 1, cache="auto")
    provider.script = [refusal(400, "Extra inputs are not permitted")]
    response = gateway.ask(long_chat(3), "c", model=CLAUDE)
    gateway.ask(long_chat(4), "c", model=CLAUDE)

    assert [bool(marked_positions(request)) for request in provider.requests] == [
        True, False, False,
    ]  # fmt: skip
    assert provider.requests[1]["messages"] == [long_chat(3)[0], *long_chat(3)[-3:]]
    assert "refused the added cache fields" in response.headers["x-ctxdash-notice"]
    assert [(call.status, call.was_marked) for call in gateway.calls(2)] == [("ok", False)] * 2
    assert Fault.objects.get().stage == "caching"


def test_a_request_that_is_wrong_anyway_does_not_turn_marks_off(gateway, provider):
    gateway.use("full", cache="auto")
    provider.script = [refusal(400, "Extra inputs are not permitted")] * 2
    with pytest.raises(openai.BadRequestError, match="Extra inputs"):
        gateway.ask(long_chat(3), "c", model=CLAUDE)
    gateway.ask(long_chat(3), "c", model=CLAUDE)
    assert marked_positions(provider.requests[2]) == [0, 5]


def test_an_overflow_is_not_sent_again(gateway, provider):
    gateway.use("full", cache="auto")
    provider.script = [refusal(400, "prompt is too long: 210000 tokens > 200000 maximum")]
    with pytest.raises(openai.BadRequestError):
        gateway.ask(long_chat(3), "c", model=CLAUDE)
    assert len(provider.requests) == 1


def test_with_cache_off_a_cut_moves_the_apps_mark(gateway, provider):
    gateway.use("window", 1)
    messages = long_chat(5)
    messages[3] = user([{"type": "text", "text": "question 2", "cache_control": MARK}])
    gateway.ask(messages, "c", model=CLAUDE)
    assert marked_positions(provider.requests[0]) == [0]
    [call] = gateway.calls(1)
    assert call.cache_marks == {"marks": [{"at": 3}], "field": "cache_control"}


def test_a_finished_task_is_stored_for_the_replay(gateway):
    gateway.use("layered")
    history = gateway.talk(*turns(1, 3))
    gateway.talk(*turns(4, 4), history=history, headers={"X-Ctxdash-Task-Finished": "true"})
    assert [call.was_trimmed for call in gateway.calls(4)] == [False, False, False, True]
    conversation = ConversationLoader().load(Conversation.objects.get())
    results = replay(conversation, Policy("layered"))
    assert [bool(result.plan.cuts) for result in results] == [False, False, False, True]
