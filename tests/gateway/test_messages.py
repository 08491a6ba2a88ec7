import json
import threading

import anthropic
import httpx2
import pytest

from ctxdash.store.models import Call, Conversation, SummaryJob, TrimState
from tests.builders import assistant, chat, sized, user
from tests.protocols.stand_in import Reply
from tests.upstream import Raw

CLAUDE = "claude-sonnet-4-5"
MARK = {"cache_control": {"type": "ephemeral"}}
TOOL = {"name": "read", "input_schema": {"type": "object"}}
SESSION = {"x-claude-code-session-id": "s1"}
ATTRIBUTION = {"type": "text", "text": "x-anthropic-billing-header: cch=1;"}


def history(turn):
    return chat(turn)[1:]


def ask(gateway, messages, headers=None, **more):
    fields = {"model": CLAUDE, "max_tokens": 100, **more}
    create = gateway.anthropic.messages.with_raw_response.create
    return create(messages=messages, extra_headers=headers, **fields)


def message(id="msg_1", text="Hello", tokens=1000):
    content = [{"type": "text", "text": text}]
    usage = {"input_tokens": tokens, "output_tokens": 10}
    return {"id": id, "type": "message", "role": "assistant", "content": content, "usage": usage}


def named(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_is_threaded_trimmed_and_billed(gateway, strict, streams):
    gateway.use("window", 1)
    fields = {"model": CLAUDE, "max_tokens": 100, "system": "Be brief.", "tools": [TOOL]}
    fields["thinking"] = {"type": "adaptive"}
    messages = []
    for turn in range(4):
        strict.messages.script = [Reply(calls=[("read", {"turn": turn})]), Reply(f"Done {turn}.")]
        messages.append(user(f"Task {turn}"))
        for _step in range(2):
            if streams:
                with gateway.anthropic.messages.stream(messages=messages, **fields) as stream:
                    reply = stream.get_final_message()
            else:
                reply = gateway.anthropic.messages.create(messages=messages, **fields)
            messages.append(assistant([block.to_dict() for block in reply.content]))
            if reply.stop_reason == "tool_use":
                result = {"type": "tool_result", "tool_use_id": reply.content[-1].id}
                messages.append(user([result | {"content": "Read."}]))

    last = strict.messages.exchanges[-1]
    assert (last.body["system"], len(last.body["messages"])) == ("Be brief.", 7)
    calls = gateway.calls(8)
    assert Conversation.objects.get().messages.count() == 17
    assert [call.turn for call in calls] == [1, 1, 2, 2, 3, 3, 4, 4]
    assert {(call.status, call.usage_source) for call in calls} == {("ok", "reported")}
    assert calls[-1].input_tokens == last.response["usage"]["input_tokens"]
    assert calls[-1].was_trimmed
    assert (calls[-1].ttft_ms is not None) == streams


@pytest.mark.parametrize(
    "system", ["Be brief.", "", [], [ATTRIBUTION, {"type": "text", "text": "A"}], [ATTRIBUTION]]
)
def test_the_system_prompt_goes_as_it_came(gateway, provider, system):
    gateway.use("window", 1)
    provider.script = [Raw(message())]
    ask(gateway, history(5), system=system)
    assert provider.requests[0]["system"] == system
    assert provider.requests[0]["messages"] == history(5)[-3:]


def test_a_mark_on_the_system_prompt_leaves_the_attribution_first(gateway, strict):
    gateway.use("full", cache="auto")
    prompt = {"type": "text", "text": sized(1500)}
    ask(gateway, history(3), system=[ATTRIBUTION, prompt])
    ask(gateway, history(3), system=prompt["text"], model="gpt-5.6")
    marked, other_vendors = (exchange.body for exchange in strict.messages.exchanges)
    assert marked["system"] == [ATTRIBUTION, prompt | MARK]
    assert "cache" not in json.dumps(other_vendors)


def test_only_the_providers_headers_and_query_go_on(gateway, provider):
    provider.script = [Raw(message(), headers={"request-id": "req_1"})]
    wanted = {"anthropic-new": "1", "x-session-id": "abc", **SESSION}
    private = {"cookie": "a=b", "x-ctxdash-user": "ann", "anthropic-api-key": gateway.key}
    reply = gateway.anthropic.beta.messages.create(
        model=CLAUDE,
        max_tokens=9,
        messages=history(1),
        betas=["a", "b"],
        extra_headers=wanted | private,
        extra_query={"beta": "true", "key": gateway.key},
    )
    [sent] = provider.headers
    assert (provider.paths, reply._request_id) == (["/v1/messages?beta=true"], "req_1")
    assert {name: sent[name] for name in wanted} == wanted
    assert (sent["anthropic-beta"], sent["x-api-key"]) == ("a,b", "sk-FAKE-123")
    assert not any(name in sent for name in private)


@pytest.mark.parametrize(
    ("bearer", "api_key", "status"),
    [("{}", "", 200), ("", "{}", 200), ("sk-a", "{}", 200), ("{}", "ctx_a", 200), ("a", "b", 401)],
)
def test_either_header_may_hold_the_key(gateway, strict, bearer, api_key, status):
    headers = {
        "authorization": f"Bearer {bearer.format(gateway.key)}".strip(),
        "x-api-key": api_key.format(gateway.key),
    }
    body = {"model": CLAUDE, "max_tokens": 9, "messages": history(1)}
    response = httpx2.post(f"{gateway.url}/v1/messages", json=body, headers=headers)
    assert response.status_code == status
    if status == 401:
        assert response.json()["error"]["type"] == "authentication_error"


def test_a_count_is_of_what_would_be_sent_and_leaves_nothing(gateway, strict):
    gateway.use("summary", 1, 2, cache="auto")
    count = gateway.anthropic.messages.count_tokens
    counted = count(model=CLAUDE, messages=history(9), extra_headers={"X-Conversation-Id": "c"})
    assert not gateway.calls()
    assert not any(model.objects.exists() for model in (Conversation, TrimState, SummaryJob))
    ask(gateway, history(9), {"X-Conversation-Id": "c"})
    [call] = gateway.calls(1)
    assert (call.input_tokens, call.was_trimmed) == (counted.input_tokens, True)


def test_a_ping_arrives_at_once_and_a_break_raises(gateway, provider):
    was_read = threading.Event()

    def pieces():
        yield named("ping")
        assert was_read.wait(30)

    start = named("message_start", message=message() | {"content": []})
    provider.script = [Raw(pieces()), Raw([start])]
    create = gateway.anthropic.messages.with_streaming_response.create
    with create(model=CLAUDE, max_tokens=9, messages=history(1), stream=True) as response:
        assert next(response.iter_lines()) == "event: ping"
        was_read.set()
    with pytest.raises(anthropic.APIStatusError, match="broke off"):
        list(ask(gateway, history(1), stream=True).parse())
    broken = gateway.calls(2)[1]
    assert (broken.error_code, broken.input_tokens) == ("upstream_broke_off", 1000)


def test_an_overflow_keeps_its_wording_and_gets_advice(gateway, strict):
    strict.messages.window = 5
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long") as caught:
        ask(gateway, history(5))
    assert "against a limit of 5" in caught.value.response.headers["x-ctxdash-notice"]
    assert gateway.calls(1)[0].overflow.limit == 5


def test_a_thread_that_the_provider_holds_is_charted_and_not_trimmed(gateway, provider):
    gateway.use("window", 1)
    thread = {"type": "create"}
    for turn in range(4):
        provider.script = [Raw(message(f"msg_{turn}", f"Answer {turn}"))]
        response = ask(gateway, [user(f"Q{turn}")], system="Hi", extra_body={"thread": thread})
        thread = {"type": "continue", "previous_message_id": f"msg_{turn}"}
    assert "provider holds this history" in response.headers["x-ctxdash-notice"]
    assert provider.requests[-1]["system"] == "Hi"
    assert [call.ranges for call in gateway.calls(4)] == [[[0, stop]] for stop in (2, 4, 6, 8)]


def test_claude_codes_headers_name_the_conversation(gateway, strict):
    metadata = {"user_id": json.dumps({"device_id": "d1", "session_id": "s1"})}
    for more in ({}, {"x-claude-code-agent-id": "a1"}, {"X-Conversation-Id": "mine"}):
        ask(gateway, history(1), SESSION | more, tools=[TOOL], metadata=metadata)
    found = [(call.conversation.name, call.purpose, call.user) for call in gateway.calls(3)]
    assert found == [("s1", "chat", "d1"), ("s1/a1", "chat", "d1"), ("mine", "chat", "d1")]


def test_claude_codes_calls_are_tagged_and_its_compaction_is_noted(gateway, strict):
    summary = user("This session is being continued from a previous conversation. We fixed it.")
    for messages in (history(1), history(2), [summary]):
        ask(gateway, messages, SESSION, tools=[TOOL])
    calls = gateway.calls(3)
    assert [call.tags for call in calls] == [["agent:claude-code"]] * 3
    assert [call.follows_compaction for call in calls] == [False, False, True]


def test_auxiliary_calls_are_billed_and_leave_the_curve_and_state(gateway, strict):
    gateway.use("summary", 1, 2, cache="auto")
    ask(gateway, [user("quota")], SESSION, max_tokens=1)
    ask(gateway, [user("Fix it")], SESSION, system="Generate a short title for this session.")
    ask(gateway, history(6), SESSION, tools=[TOOL])
    gateway.calls(3)
    state = TrimState.objects.values().get()

    ask(gateway, [user(sized(3000))], SESSION, system="Say what this page holds.")
    fork = [*history(6), assistant("Done."), user("[SUGGESTION MODE: What comes next?]")]
    ask(gateway, fork, SESSION, tools=[TOOL])
    hint = {"x-claude-code-request-class": "auxiliary"}
    ask(gateway, history(12), SESSION | hint, tools=[TOOL])

    calls = gateway.calls(6)
    main = Call.objects.get(purpose="chat")
    conversation = Conversation.objects.get()
    assert TrimState.objects.values().get() == state
    assert (conversation.sparkline, conversation.turns) == ([main.input_tokens], 6)
    assert conversation.measured.chats == 1
    assert conversation.cost_usd == sum(call.cost_usd for call in calls) > main.cost_usd
    assert calls[4].was_trimmed  # Or it would miss the conversation's cache.


def test_the_bill_that_misses_are_a_share_of_has_the_auxiliary_calls(gateway, strict, admin_client):
    for turns in (1, 2):
        ask(gateway, history(turns), SESSION, system=sized(6000), tools=[TOOL])
    ask(gateway, [user(sized(9000))], SESSION | {"x-claude-code-request-class": "auxiliary"})
    bill = sum(call.cost_usd for call in gateway.calls(3))
    misses = admin_client.get(Conversation.objects.get().get_absolute_url()).context["misses"]
    assert misses.share == pytest.approx(float(misses.cost / bill))


@pytest.mark.parametrize(
    ("system", "words"),
    [
        ("You are naming a coding session so the user can pick it out.", "Fix it"),
        ("Generate a short kebab-case name (2-4 words) for this.", "Fix it"),
        ("Be brief.", "Your task is to create a detailed summary of this conversation."),
    ],
)
def test_claude_codes_wording_tells_an_auxiliary_call(gateway, strict, system, words):
    ask(gateway, [user(words)], SESSION, system=system)
    assert [call.purpose for call in gateway.calls(1)] == ["auxiliary"]


def test_a_session_without_tools_still_begins(gateway, strict):
    ask(gateway, history(1), SESSION)
    ask(gateway, history(2), SESSION)
    assert [call.purpose for call in gateway.calls(2)] == ["chat", "chat"]


def test_fast_mode_and_searches_are_priced(gateway, provider):
    answer = message()
    answer["usage"]["server_tool_use"] = {"web_search_requests": 2}
    provider.script = [Raw(answer)]
    ask(gateway, history(1), model="claude-opus-4-8", extra_body={"speed": "fast"})
    [call] = gateway.calls(1)
    assert float(call.cost_usd) == 0.0305  # 1,000 tokens at $10, 10 at $50, and a cent a search.
