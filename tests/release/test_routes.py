"""The documented routes that write, and their headers. test_stored_data.py has those that read."""

import gzip
import json

import pytest

from tests.builders import call, chat, usage
from tests.release.compare import differences
from tests.release.installation import DEFAULT_UPSTREAM_KEY, wait_for
from tests.release.models import CHAT_MODEL


@pytest.fixture(scope="module")
def client(upgraded):
    policy = ["--strategy", "window", "--max-turns", "1"]
    upgraded.run("policy", "set", "--project", "spare", *policy)
    with upgraded.client(upgraded.spare_key) as client:
        yield client


def calls_of(client, conversation):
    return client.get("/api/v1/calls", params={"conversation_id": conversation}).json()["results"]


def test_some_routes_need_no_key_and_the_rest_refuse(upgraded):
    with upgraded.client() as stranger:
        assert stranger.get("/healthz").json()["status"] == "ok"
        assert stranger.get("/api/v1/docs").status_code == 200
        for path in ("/api/v1/calls", "/v1/traces", "/v1/chat/completions"):
            assert stranger.post(path, json={}).status_code == 401
        assert stranger.get("/v1/models").json()["error"]["code"] == "invalid_api_key"


def test_posted_calls_get_a_receipt(client):
    line = json.dumps(call(chat(1), id="first", conversation_id="receipt"))
    packed = gzip.compress(line.encode())
    first = client.post("/api/v1/calls", content=packed, headers={"Content-Encoding": "gzip"})
    assert first.status_code == 200
    receipt = {"accepted": 1, "duplicates": 0, "rejected": 0, "errors": []}
    assert differences(receipt, first.json()) == []

    mixed = client.post("/api/v1/calls", content=f"{line}\nbad")
    assert mixed.status_code == 207
    receipt = {"accepted": 0, "duplicates": 1, "rejected": 1, "errors": [{"line": 2}]}
    assert differences(receipt, mixed.json()) == []
    assert mixed.json()["errors"][0]["error"]

    assert client.post("/api/v1/calls", content="bad").status_code == 400
    other = client.post("/api/v1/calls", content=line, headers={"Content-Encoding": "br"})
    assert other.status_code == 415


def test_an_app_reports_its_own_trimming_and_summaries(client):
    trim = {"side": "policy", "version": 2, "tokens_before": 90, "tokens_after": 30}
    trim |= {"reasons": ["Cut."], "history": chat(5)}
    records = [
        call(chat(1), usage=usage(30), conversation_id="own", trim=trim),
        call(chat(2), usage=usage(40), conversation_id="own", purpose="summary", minute=1),
    ]
    client.post("/api/v1/calls", json=records).raise_for_status()
    trimmed = {"side": "policy", "policy_version": 2, "tokens_before": 90, "turn": 5}
    assert differences([trimmed, {"purpose": "summary"}], calls_of(client, "own")) == []


def test_spans_become_calls(release, client):
    assert client.post("/v1/traces", json=release["spans"]).status_code == 200
    assert differences([{"input_tokens": 640}], calls_of(client, "traced")) == []


@pytest.mark.parametrize("route", ["conversations", "users"])
def test_erasure(client, route):
    record = call(chat(1), conversation_id=f"of-{route}", user=f"of-{route}")
    client.post("/api/v1/calls", json=record).raise_for_status()
    assert client.delete(f"/api/v1/{route}/of-{route}").json()["erased"] == 1
    assert client.get(f"/api/v1/conversations/of-{route}").status_code == 404


def test_the_gateway_lists_models(client):
    assert "gpt-4o" in [model["id"] for model in client.get("/v1/models").json()["data"]]


def test_the_gateway_reads_and_writes_its_headers(upgraded, client):
    passed_on = ["anthropic-beta", "OpenAI-Beta", "HTTP-Referer", "X-Title", "Idempotency-Key"]
    headers = dict.fromkeys(passed_on, "yes") | {
        "X-Conversation-Id": "headers",
        "X-Ctxdash-User": "kim",
        "X-Ctxdash-Tags": "web, beta",
    }
    request = {"model": "gpt-4o", "messages": chat(5), "unknown_field": 1}
    response = client.post("/v1/chat/completions", json=request, headers=headers)

    assert upgraded.provider.requests[-1] == request | {"messages": [chat(5)[0], *chat(5)[-3:]]}
    received = upgraded.provider.headers[-1]
    assert received["Authorization"] == f"Bearer {DEFAULT_UPSTREAM_KEY}"
    assert {received[name] for name in passed_on} == {"yes"}
    assert response.headers["X-Ctxdash-Notice"]
    logged = wait_for(lambda: calls_of(client, "headers"))
    assert differences([{"user": "kim", "tags": ["web", "beta"], "side": "policy"}], logged) == []


def test_the_gateway_streams_and_can_be_told_not_to_trim(upgraded, client):
    request = {"model": CHAT_MODEL, "messages": chat(5), "stream": True}
    headers = {"X-Ctxdash-Skip-Trim": "true", "X-Conversation-Id": "streamed"}
    response = client.post("/v1/chat/completions", json=request, headers=headers)

    assert upgraded.provider.requests[-1]["messages"] == chat(5)
    assert "Noted." in response.text
    assert response.text.endswith("data: [DONE]\n\n")
    [logged] = wait_for(lambda: calls_of(client, "streamed"))
    assert logged["usage_source"] == "reported"
