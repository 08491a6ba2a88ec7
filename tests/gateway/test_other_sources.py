"""A call through the gateway that its app's telemetry tells of too."""

import httpx2
import pytest

from ctxdash.gateway.log_queue import log_queue
from ctxdash.store.models import Conversation
from tests.api.otlp import chat_span, claude_code_event, logs_request, traces_request
from tests.builders import chat, user


def export(gateway, route, request):
    headers = {"Authorization": f"Bearer {gateway.key}"}
    assert httpx2.post(f"{gateway.url}/v1/{route}", headers=headers, json=request).json() == {}


@pytest.mark.parametrize("gateway_is_late", [False, True])
def test_an_event_joins_it_by_the_request_id(gateway, strict, monkeypatch, gateway_is_late):
    held = []
    submit = log_queue.submit
    monkeypatch.setattr(log_queue, "submit", lambda *call: held.append(call))
    answer = gateway.anthropic.messages.with_raw_response.create(
        model="claude-sonnet-4-5", max_tokens=99, messages=[user("Hello")]
    )
    billed = answer.parse().usage
    counts = {"input_tokens": billed.input_tokens, "output_tokens": billed.output_tokens}
    no_cache = {"cache_read_tokens": 0, "cache_creation_tokens": 0}
    event = claude_code_event(request_id=answer.headers["request-id"], **counts, **no_cache)
    if gateway_is_late:
        export(gateway, "logs", logs_request(event))
    submit(*held.pop())
    log_queue.flush()
    export(gateway, "logs", logs_request(event))
    [call] = gateway.calls(1)
    assert (call.source, call.ranges, call.user) == ("gateway", [[0, 1]], "install-1")
    assert Conversation.objects.get().call_count == 1


def test_a_span_joins_it_by_the_response_id(gateway, strict):
    answer = gateway.ask(chat(1), "c").parse()
    gateway.calls(1)
    tokens = (answer.usage.prompt_tokens, answer.usage.completion_tokens)
    span = chat_span(1, tokens, **{"gen_ai.response.id": answer.id})
    export(gateway, "traces", traces_request(span))
    [call] = gateway.calls(1)
    assert (call.conversation.name, call.sources) == ("c", {"gateway", "span"})


def test_a_responses_id_as_a_name_joins_its_conversation(gateway, strict):
    first = gateway.ask(chat(1), "c").parse()
    gateway.calls(1)
    gateway.ask(chat(2), first.id)
    assert [call.conversation.name for call in gateway.calls(2)] == ["c", "c"]
