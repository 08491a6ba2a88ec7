"""The app's calls go on, whatever answers at ctxdash's address."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ctxdash.client import Client, log_queue
from ctxdash.client.states import RecentStates
from tests.client.test_client import HISTORY, ask
from tests.conftest import ROOT

WINDOW = {"strategy": "window", "max_turns": 0, "version": 1, "rollout": 100}


class Unreliable(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 200  # With None, it hangs up.
        self.body = json.dumps(WINDOW)
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.fetches = 0
        self.seconds_to_store = 0
        self.records = []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self._answer()

    def do_POST(self):
        lines = self.rfile.read(int(self.headers["Content-Length"])).splitlines()
        time.sleep(self.server.seconds_to_store)
        if self.server.status == 200:
            self.server.records += map(json.loads, lines)
        self._answer()

    def _answer(self):
        self.server.may_answer.wait()
        if self.server.status:
            with suppress(ConnectionError):
                self.send_response(self.server.status)
                self.end_headers()
                self.wfile.write(self.server.body.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    """It recovers in the end, so that no client's thread outlives the test."""
    with Unreliable() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        clients = []

        def client(**options):
            clients.append(Client(server.url, "key", **{"wait_seconds": 30, **options}))
            return clients[-1]

        server.client = client
        yield server
        server.status = 200
        server.may_answer.set()
        assert all(each.flush(30) or each.flush(30) for each in clients)
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (None, ""),
        (500, "Oops"),
        (401, "{}"),
        (200, "<html>Log in</html>"),
        (200, "[]"),
        (200, "{}"),
        (200, " " * 2_000_000 + json.dumps(WINDOW)),
        (200, json.dumps(WINDOW | {"strategy": "newer"})),
        (200, json.dumps(WINDOW | {"rollout": "half"})),
        (200, json.dumps(WINDOW | {"correction": 0})),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_nonsense_is_no_policy(server, status, body, caplog):
    server.status, server.body = status, body
    assert ask(server.client()) is HISTORY
    assert "policy could not be fetched" in caplog.text
    server.body = ""


def test_a_server_that_never_answers_is_asked_once(server):
    server.may_answer.clear()
    client = server.client(wait_seconds=0.05, refresh_seconds=0)
    assert all(ask(client) is HISTORY for _ in range(20))
    assert not client.flush(0.05)
    assert server.fetches <= 1


def test_the_policy_is_cached(server):
    client = server.client()
    assert {len(ask(client, f"c{number}")) for number in range(10)} == {1}
    assert server.fetches == 1


def test_the_last_policy_holds_and_the_calls_arrive_after_an_outage(server):
    client = server.client(refresh_seconds=0)
    ask(client, "c0")
    assert client.flush(30)
    server.status = 503
    assert {len(ask(client, f"c{number}")) for number in range(1, 5)} == {1}
    assert not client.flush(30)
    server.status = 200
    assert client.flush(30) or client.flush(30)
    assert [record["conversation_id"] for record in server.records] == [f"c{n}" for n in range(5)]


def test_only_the_newest_calls_wait_in_a_long_outage(server, monkeypatch):
    monkeypatch.setattr(log_queue, "_MOST_BYTES", 10_000)
    server.status = 503
    client = server.client()
    for number in range(100):
        ask(client, f"c{number}")
    assert not client.flush(30)
    server.status = 200
    assert client.flush(30) or client.flush(30)
    assert 5 < len(server.records) < 50
    assert server.records[-1]["conversation_id"] == "c99"


def test_only_the_latest_states_are_remembered():
    states = RecentStates()
    for number in range(1500):
        states["busy"] = states[str(number)] = number
    assert (states.get("0"), states.get("1499"), states.get("busy")) == (None, 1499, 1499)


def test_a_store_of_states_that_fails_still_lets_the_policy_apply(server):
    assert len(ask(server.client(states=object()))) == 1


def test_no_credential_leaves_the_app(server):
    mcp = {"type": "mcp", "server_label": "crm", "authorization": "SECRET"}
    request = {"model": "m", "input": "Hi", "tools": [mcp], "extra_headers": {"key": "SECRET"}}
    client = server.client()
    with pytest.raises(OSError, match="SECRET"), client.call("chat", request) as call:
        raise OSError("SECRET")
    assert call.request == request
    assert client.flush(30)
    assert "crm" in str(server.records)
    assert "SECRET" not in str(server.records)


APP = """
import os, sys
from ctxdash.client import Client
client = Client(sys.argv[1], "key")
def ask(name):
    with client.call(name, {"model": "m", "input": "Hi"}) as call:
        call.response = {}
ask("parent")
"""


def run_app(server, more=""):
    command = [sys.executable, "-c", APP + more, server.url]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=25, check=True)


def test_a_process_ends_though_the_server_never_answers(server):
    server.may_answer.clear()
    assert "some calls were not logged" in run_app(server).stderr


BACKLOG = """
from ctxdash.client import client as module, log_queue
client.flush(20)
module._FLUSH_SECONDS = 0
log_queue._BATCH_BYTES = 1
for name in "abc":
    ask(name)
"""


def test_a_process_that_ends_waits_for_a_busy_server_to_take_its_backlog(server):
    server.seconds_to_store = 0.2
    assert "not logged" not in run_app(server, BACKLOG).stderr
    assert [record["conversation_id"] for record in server.records] == ["parent", *"abc"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_worker_logs_its_own_calls_only(server):
    run_app(server, "os.wait() if os.fork() else ask('child')")
    assert sorted(record["conversation_id"] for record in server.records) == ["child", "parent"]
