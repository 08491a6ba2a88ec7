import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tests.builders import call, chat, textbook_chat, usage, user, write_lines
from tests.system.conftest import wait_for

SECRET = "quokka-marmalade"
PRINT_THE_OVERVIEW = """
from django.test import Client
(client := Client()).force_login(User.objects.get())
print(client.get("/", HTTP_HOST="localhost").text)
"""


class Api:
    def __init__(self, ctxdash):
        self.headers = {"Authorization": f"Bearer {ctxdash.run('key', 'create').out.strip()}"}

    def send(self, server, path, body=None, method=None, **headers):
        data = body and json.dumps(body).encode()
        request = Request(server.url + path, data, self.headers | headers, method=method)
        with urlopen(request, timeout=60) as response:
            return json.load(response)

    def post_turn(self, server, turn):
        record = call(chat(turn), f"answer {turn}", usage=usage(100), minute=turn)
        return self.send(server, "/api/v1/calls", record | {"conversation_id": "c", "id": turn})


def test_several_servers_ingest_into_one_conversation(ctxdash):
    api = Api(ctxdash)
    with ctxdash.serve() as first, ctxdash.serve() as second, ThreadPoolExecutor(8) as pool:
        turns = [turn for turn in range(1, 31) for _ in "ab"]
        receipts = list(pool.map(api.post_turn, [first, second] * 30, turns))
        totals = api.send(first, "/api/v1/totals")
        conversation = api.send(second, "/api/v1/conversations/c")
    assert sum(receipt["accepted"] for receipt in receipts) == 30
    assert (totals["calls"], totals["input_tokens"], totals["cost_usd"]) == (30, 3000, 0.0105)
    assert (conversation["calls"], conversation["cost_usd"]) == (30, 0.0105)
    assert ctxdash.query("SELECT count(*) FROM store_message") == [(61,)]


def test_kill_9_loses_no_acknowledged_call(ctxdash):
    api, acknowledged = Api(ctxdash), []

    def post(turn):
        with suppress(OSError, HTTPException):
            api.post_turn(server, turn)
            acknowledged.append(str(turn))

    with ctxdash.serve() as server, ThreadPoolExecutor(4) as pool:
        pool.map(post, range(1, 400))
        wait_for(lambda: len(acknowledged) > 20)
        os.kill(server.process.pid, signal.SIGKILL)
    stored = {json.loads(row)["id"] for row in ctxdash.run("export").out.splitlines()}
    assert set(acknowledged) <= stored
    assert len(stored) < 399
    assert ctxdash.query("SELECT sum(calls) FROM store_rollup WHERE span = 96") == [(len(stored),)]


def test_a_busy_database_gives_a_503_and_takes_the_retry(ctxdash):
    api = Api(ctxdash)
    with ctxdash.serve() as server:
        with ctxdash.connect() as other, pytest.raises(HTTPError) as refusal:  # noqa: PT012
            other.execute("UPDATE store_project SET revision = revision + 1")
            api.post_turn(server, 1)
        assert (refusal.value.status, refusal.value.headers["Retry-After"]) == (503, "5")
        assert api.post_turn(server, 1)["accepted"] == 1


def test_a_body_past_the_limit_is_refused_before_it_is_sent(ctxdash):
    with ctxdash.serve() as server, pytest.raises(HTTPError) as refusal:
        urlopen(Request(f"{server.url}/v1/traces", b"x", {"Content-Length": str(65 << 20)}))
    assert refusal.value.status == 413


def test_with_the_broker_down_calls_go_on_and_a_banner_says_so(provider, ctxdash):
    api = Api(ctxdash)
    ctxdash.run(
        "policy", "set", "--strategy=summary", "--max-turns=1", "--summary-at=2", "--rollout=100"
    )
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        ctxdash.env["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{nobody_listens.getsockname()[1]}"
        ctxdash.env["CTXDASH_SUMMARY_MODEL"] = "gpt-4o-mini"
        with ctxdash.serve() as server:
            assert api.post_turn(server, 1)["accepted"] == 1
            assert api.send(
                server, "/v1/chat/completions", {"model": "gpt-4o", "messages": chat(6)}
            )["choices"]
            wait_for(lambda: api.send(server, "/api/v1/totals")["calls"] == 2)
        assert "The job broker is down" in ctxdash.run("shell", "-c", PRINT_THE_OVERVIEW).out
    assert ctxdash.query("SELECT state FROM store_summaryjob") == [("queued",)]


def test_no_byte_of_erased_text_stays_in_the_data_folder(provider, ctxdash, tmp_path):
    ctxdash.env |= {"DATABASE_URL": "", "CTXDASH_SUMMARY_MODEL": "gpt-4o-mini"}
    provider.answer = lambda request: f"They like {SECRET}."
    chats = (textbook_chat(5, name=f"other-{n}") for n in range(30))
    ctxdash.run("import", "--keep-text", write_lines(tmp_path / "log.jsonl", *chats))
    ctxdash.run(
        "policy", "set", "--strategy=summary", "--max-turns=1", "--summary-at=2", "--rollout=100"
    )
    api, history = Api(ctxdash), [user(f"I like {SECRET}. " * 900), *chat(6)[2:]]

    def holders():
        files = (path for path in (tmp_path / "home").rglob("*") if path.is_file())
        return [path.name for path in files if SECRET.encode() in path.read_bytes()]

    with ctxdash.serve() as server:
        body = {"model": "gpt-4o", "messages": history}
        api.send(server, "/v1/chat/completions", body, **{"X-Conversation-Id": "c"})
        wait_for(lambda: ctxdash.query("SELECT 1 FROM store_summaryversion"))
        assert holders()
        assert api.send(server, "/api/v1/conversations/c", method="DELETE") == {"erased": 1}
        assert holders() == []


def test_the_documented_set_up_passes_djangos_checklist(ctxdash):
    ctxdash.env |= {"CTXDASH_HTTPS": "1", "CTXDASH_ALLOWED_HOSTS": "ctxdash.example.com"}
    assert ctxdash.run("check", "--deploy", "--fail-level", "WARNING").status == 0
