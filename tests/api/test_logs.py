"""POST /v1/logs: coding agents' usage events, and GenAI's."""

import gzip
import json
from datetime import timedelta
from decimal import Decimal
from itertools import permutations

import pytest
from django.utils import timezone
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)

from ctxdash.services import upkeep
from ctxdash.services.projects import issue_key
from ctxdash.store.models import ApiKey, Call, Conversation, WaitingMessages
from ctxdash.store.selection import Selection
from ctxdash.store.sums import Sums
from tests.api.otlp import (
    TRACE,
    attributes_of,
    chat_span,
    claude_code_event,
    codex_event,
    logs_request,
    message_events,
    nanoseconds,
    traces_request,
)
from tests.builders import START, chat, write_lines
from tests.conftest import everything_stored

PROTOBUF = "application/x-protobuf"
NO_COUNTS = dict.fromkeys(["input_token_count", "output_token_count", "cached_token_count"])


@pytest.fixture
def post(client, project):
    key = issue_key(ApiKey(project=project))

    def send(body, kind="application/json", **headers):
        route = "traces" if isinstance(body, dict) and "resourceSpans" in body else "logs"
        headers = {"Authorization": f"Bearer {key}"} | headers
        return client.post(f"/v1/{route}", body, kind, headers=headers)

    return send


def as_protobuf(request):
    return ParseDict(
        json.loads(json.dumps(request)), ExportLogsServiceRequest()
    ).SerializeToString()


def test_claude_codes_event_is_one_priced_call_in_every_encoding(post):
    request = logs_request(claude_code_event(), claude_code_event("user_prompt", prompt="Secret"))
    assert post(request).json() == {}
    packed = gzip.compress(as_protobuf(request))
    assert post(packed, PROTOBUF, **{"Content-Encoding": "gzip"}).status_code == 200
    call = Call.objects.get()
    assert (call.input_tokens, call.cache_read_tokens, call.output_tokens) == (41_100, 40_000, 200)
    # 100 at $3, 40,000 at $0.30, 1,000 at $3.75 and 200 at $15 a million.
    assert call.cost_usd == Decimal("0.01905")
    assert (call.timestamp, call.latency_ms) == (START, 2000)
    assert (call.conversation.name, call.user) == ("session-1", "install-1")
    assert call.tags == ["agent:claude-code"]
    assert "Secret" not in everything_stored()


@pytest.mark.parametrize("hour", [{"cache_ttl": "1h"}, {"cache_creation_1h_tokens": 1000}])
def test_writes_for_an_hour_cost_more(post, hour):
    post(logs_request(claude_code_event(**hour)))
    assert Call.objects.get().cost_usd == Decimal("0.0213")


def test_claude_codes_subagents_side_calls_and_failures(post):
    post(
        logs_request(
            claude_code_event(),
            claude_code_event(second=3, query_source="compact"),
            claude_code_event(second=4, query_source="agent:builtin:Explore", agent_id="a1"),
            claude_code_event("api_error", second=5, status_code="529", error="Overloaded"),
        )
    )
    assert list(Call.objects.values_list("conversation__name", "purpose", "http_status")) == [
        ("session-1", "chat", None),
        ("session-1", "auxiliary", None),
        ("session-1/a1", "chat", None),
        ("session-1", "chat", 529),
    ]
    assert "subagent:Explore" in Call.objects.get(conversation__name="session-1/a1").tags


def test_codexs_response_counts_once_though_it_ends_twice(post):
    request = logs_request(
        codex_event("api_request", **NO_COUNTS, **{"http.response.status_code": 200}),
        codex_event(**NO_COUNTS),
        codex_event(),
        codex_event(second=9),
    )
    for _ in range(2):
        assert post(request).json() == {}
    # 2,000 at $1.25, 8,000 at $0.125 and 300 at $10 a million.
    assert list(Call.objects.values_list("input_tokens", "reasoning_tokens", "cost_usd")) == 2 * [
        (10_000, 100, Decimal("0.0065"))
    ]
    assert Conversation.objects.get().name == "thread-of-codex"


def test_an_email_address_is_stored_only_if_an_admin_asks(post, project):
    post(logs_request(claude_code_event(**{"user.id": "someone@example.com"}), codex_event()))
    assert Call.objects.count() == 2
    assert "example.com" not in everything_stored()
    project.tag_keys = "user.email"
    project.save(update_fields=["tag_keys"])
    post(logs_request(codex_event(second=9)))
    assert "user.email:someone@example.com" in Call.objects.last().tags


def test_an_odd_estimate_of_cost_loses_no_call(post):
    assert post(logs_request(claude_code_event(cost_usd="n/a"))).json() == {}
    assert Call.objects.get().cost_usd == Decimal("0.01905")


def test_a_bad_record_is_named_and_the_rest_are_kept(post):
    request = logs_request(claude_code_event(input_tokens="many"), codex_event())
    answer = ExportLogsServiceResponse.FromString(post(as_protobuf(request), PROTOBUF).content)
    assert answer.partial_success.rejected_log_records == 1
    assert "input_tokens is 'many'" in answer.partial_success.error_message
    assert Call.objects.count() == 1


def test_bad_requests_get_the_status_that_the_protocol_names(post):
    assert post(logs_request(), Authorization="Bearer wrong").status_code == 401
    assert post("text", "text/plain").status_code == 415
    assert post(b"\xff\xff", PROTOBUF).status_code == 400
    assert post({"resourceMetrics": [{}]}).json() == {
        "message": "The body can't be read: it has no resourceLogs"
    }
    assert post({}).json() == {}


def test_a_collectors_file_is_imported(command, tmp_path):
    lines = [logs_request(claude_code_event()), logs_request(codex_event(**NO_COUNTS))]
    printed = command("import", write_lines(tmp_path / "logs.jsonl", *lines))
    assert "1 call imported" in printed.out + printed.err
    assert Call.objects.get().input_tokens == 41_100


def details_event(response_id=None):
    def parts(role, text):
        return [{"role": role, "parts": [{"type": "text", "content": text}]}]

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.response.id": response_id,
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.input.messages": parts("user", "Hello"),
        "gen_ai.output.messages": parts("assistant", "Hi"),
    }
    return {
        "eventName": "gen_ai.client.inference.operation.details",
        "traceId": TRACE,
        "spanId": f"{1:016x}",
        "timeUnixNano": nanoseconds(2),
        "attributes": attributes_of(attributes),
    }


@pytest.mark.parametrize("response_id", [None, "chatcmpl-1"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_details_event_and_its_span_are_one_call_with_messages(post, response_id, order):
    span = chat_span(1, **{"gen_ai.response.id": response_id, "gen_ai.conversation.id": "c"})
    for request in 2 * [logs_request(details_event(response_id)), traces_request(span)][::order]:
        assert post(request).json() == {}
    call = Call.objects.get()
    assert (call.ranges, call.latency_ms, call.timestamp.second) == ([[0, 1]], 1000, 1)
    assert Conversation.objects.get().name == "c"


@pytest.mark.parametrize("session", [None, "c"])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_message_events_join_their_spans_in_any_order(post, project, order, session):
    events = [message_events(turn, chat(turn), f"answer {turn}") for turn in (1, 2, 3)]
    spans = [chat_span(n, (20 * n, 5), **{"gen_ai.conversation.id": session}) for n in (1, 2, 3)]
    requests = [
        traces_request(*spans),
        logs_request(*(record for each in events for record in each[:-1])),
        logs_request(*(each[-1] for each in events)),
    ]
    for at in [*order, *order]:  # An exporter may send each again.
        assert post(requests[at]).json() == {}
    calls = list(Call.objects.all())
    assert [(call.turn, call.input_tokens) for call in calls] == [(1, 20), (2, 40), (3, 60)]
    assert [call.ranges for call in calls] == [[[0, 2]], [[0, 4]], [[0, 6]]]
    assert calls[2].resent_tokens > calls[1].resent_tokens > 0
    assert Conversation.objects.get().call_count == 3
    assert Selection(project).sums == Sums.total(map(Sums.of, calls))
    assert not WaitingMessages.objects.exists()


def test_messages_wait_encrypted_and_for_an_hour_only(post):
    post(logs_request(*message_events(1, chat(1), "answer 1")))
    assert b"question" not in bytes(WaitingMessages.objects.get().sealed)
    assert TRACE not in everything_stored()
    upkeep._clear_expired(timezone.now() + timedelta(minutes=61))
    assert not WaitingMessages.objects.exists()
