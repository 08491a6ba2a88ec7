import asyncio
import gzip
import json

import anthropic
import httpx2
import openai
import pytest
import zstandard

from ctxdash.asgi import application
from ctxdash.store.models import Upstream
from tests.builders import chat, user
from tests.upstream import Raw, completion

REQUEST = {"model": "gpt-4o", "messages": [user("Hi")]}


def post(gateway, body, path="chat/completions", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers["Authorization"] = f"Bearer {gateway.key}"
    return httpx2.post(f"{gateway.url}/v1/{path}", content=body, headers=headers)


def test_another_route_is_refused_in_the_clients_json(gateway, provider):
    with pytest.raises(openai.NotFoundError) as caught:
        gateway.client.moderations.create(input="Hi")
    assert caught.value.code == "unknown_route"
    for call in (gateway.anthropic.messages.batches.list, gateway.anthropic.beta.files.list):
        with pytest.raises(anthropic.NotFoundError) as caught:
            call()
        assert caught.value.body["error"]["type"] == "not_found_error"
    assert post(gateway, b"{}", "traces", content_type="application/json").status_code == 200
    assert provider.paths == []


def test_each_client_gets_its_own_models_in_its_own_shape(gateway, provider):
    [model] = gateway.anthropic.models.list()
    assert (model.id, model.display_name, model.type) == ("gpt-4o", "gpt-4o", "model")
    headers = {"Authorization": f"Bearer {gateway.key}"}
    for_codex = httpx2.get(f"{gateway.url}/v1/models?client_version=1.2", headers=headers)
    assert for_codex.json()["models"] == []
    assert provider.paths == ["/v1/models?limit=1000", "/v1/models?client_version=1.2"]


def test_an_upstream_gets_only_the_apis_that_it_speaks(gateway, provider, monkeypatch):
    monkeypatch.delenv("CTXDASH_UPSTREAM_URL")
    Upstream.objects.create(name="chat", base_url=provider.url, speaks_chat=True)
    with pytest.raises(anthropic.NotFoundError, match="Anthropic Messages"):
        gateway.anthropic.messages.create(max_tokens=9, **REQUEST)
    with pytest.raises(anthropic.NotFoundError):
        gateway.anthropic.models.list()


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)]
)
def test_a_compressed_body_is_inflated_within_the_limit(
    gateway, provider, settings, encoding, compress
):
    body = compress(json.dumps(REQUEST).encode())
    assert post(gateway, body, content_encoding=encoding).status_code == 200
    assert post(gateway, body[:-9], content_encoding=encoding).status_code == 400
    assert post(gateway, body, content_encoding="br").status_code == 415
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1 << 20
    assert post(gateway, compress(b" " * (2 << 20)), content_encoding=encoding).status_code == 413
    assert provider.requests == [REQUEST]
    assert "content-encoding" not in provider.headers[0]


def test_a_body_over_the_limit_is_refused_in_the_protocols_json(gateway, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10
    body = post(gateway, b" " * 20, "messages").json()
    assert (body["type"], body["error"]["type"]) == ("error", "request_too_large")
    assert post(gateway, b" " * 20, "responses").json()["error"]["code"] == "request_too_large"


def test_a_rewritten_body_keeps_odd_text_and_does_not_grow(gateway, provider):
    gateway.use("window", 1)
    text = "你好" * 1000
    body = json.dumps({"model": "gpt-4o", "messages": [*chat(4), user(f"{text}\ud83d")]})
    post(gateway, body.encode())
    assert provider.requests[0]["messages"][-1] == user(f"{text}\ud83d")
    assert int(provider.headers[0]["content-length"]) < len(text.encode()) + 400


def test_a_call_whose_usage_makes_no_sense_is_still_logged(gateway, provider):
    provider.script = [Raw(completion("gpt-4o", "Hello", usage={"prompt_tokens": "many"}))]
    gateway.ask(chat(3))
    [call] = gateway.calls(1)
    assert (call.input_tokens, call.usage_source) == (45, "estimated")


def test_a_server_with_websockets_on_gives_the_426_too():
    sent = []

    async def receive():
        return {"type": "websocket.connect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "websocket", "path": "/v1/responses", "headers": []}
    scope["extensions"] = {"websocket.http.response": {}}
    asyncio.run(application(scope, receive, send))
    assert (sent[0]["type"], sent[0]["status"]) == ("websocket.http.response.start", 426)
