"""What does the gateway add to the time to first byte, beside a bare Django pass-through?

    python benchmarks/gateway_latency.py

A scripted upstream answers at once. Chats are played from their first turn through each route
in turn, with a pause between calls, and turns 36 to 45 are timed. Then 200 streams are held
open together, and each must get its own words and its own row.
"""

import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx2
from gateway_peers import STREAMS

CHATS = 4
TIMED_TURNS = range(35, 45)
PAUSE_SECONDS = 0.06  # Before a timed call.
QUESTION = "Chat {}, turn {}: order TH-{} came with a torn strap. What can you do about it? "


class Route(NamedTuple):
    url: str
    sends_conversation_id: bool = False


@contextmanager
def serving(*command: str) -> Iterator[str]:
    """Runs a Python module as a server on a free port, and gives its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "-m", *command, "--port", str(port)],
        cwd=Path(__file__).parent,
        stderr=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    ) as process:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)) and process.poll() is None:
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def ctxdash(*arguments: str) -> str:
    """Runs a ctxdash command, and gives its output."""
    command = [sys.executable, "-m", "ctxdash", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def text_of(stream: str) -> str:
    """Joins a streamed reply's text."""
    events = (json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: {"))
    return "".join(choice["delta"]["content"] for event in events for choice in event["choices"])


def play_turn(
    client: httpx2.Client, route: Route, chat_id: str, history: list[dict[str, str]]
) -> float:
    """Sends the history, appends the reply to it, and gives the seconds to the first byte."""
    body = json.dumps({"model": "gpt-4o", "stream": True, "messages": history})
    headers = {"X-Conversation-Id": chat_id} if route.sends_conversation_id else {}
    url = f"{route.url}/chat/completions"
    start = time.perf_counter()
    with client.stream("POST", url, content=body, headers=headers) as response:
        pieces = response.iter_text()
        first = next(pieces)
        seconds = time.perf_counter() - start
        history.append({"role": "assistant", "content": text_of(first + "".join(pieces))})
    return seconds


def first_byte_ms(client: httpx2.Client, routes: dict[str, Route], label: str) -> dict[str, float]:
    """Plays the chats through every route, and gives each route's median time to first byte."""
    times: dict[str, list[float]] = {name: [] for name in routes}
    system_message = {"role": "system", "content": "You help a shop. " * 40}
    for chat in range(CHATS):
        histories = {name: [system_message] for name in routes}
        for turn in range(TIMED_TURNS.stop):
            for name, route in routes.items():
                chat_id = f"{label} {name} {chat}"
                question = QUESTION.format(chat_id, turn, 10000 + turn)
                histories[name].append({"role": "user", "content": question})
                time.sleep(PAUSE_SECONDS if turn in TIMED_TURNS else 0.01)
                seconds = play_turn(client, route, chat_id, histories[name])
                if turn in TIMED_TURNS:
                    times[name].append(seconds)
    return {name: 1000 * statistics.median(seconds) for name, seconds in times.items()}


async def count_whole_streams(url: str, headers: dict[str, str]) -> int:
    """Opens all the streams at once, and counts those that got exactly their own words."""

    async def is_whole(number: int) -> bool:
        said = f"stream {number} " * 20
        body = {
            "model": "together",
            "stream": True,
            "messages": [{"role": "user", "content": said}],
        }
        response = await client.post(f"{url}/chat/completions", json=body)
        return text_of(response.text) == said * 2

    limits = httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(headers=headers, limits=limits, timeout=120) as client:
        return sum(await asyncio.gather(*map(is_whole, range(STREAMS))))


def print_added_times(strategy: str, times_ms: dict[str, float]) -> None:
    bare = times_ms["bare"] - times_ms["direct"]
    for name in ("with an id", "with no id"):
        added = times_ms[name] - times_ms["direct"]
        print(f"{strategy}, {name}: adds {added:.1f} ms, {added / bare:.1f} times {bare:.1f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, ExitStack() as servers:
        os.environ.update(CTXDASH_HOME=home, DATABASE_URL="", CTXDASH_SUMMARY_MODEL="")
        headers = {"Authorization": f"Bearer {ctxdash('key', 'create')}"}
        upstream = servers.enter_context(serving("uvicorn", "gateway_peers:upstream"))
        os.environ["CTXDASH_UPSTREAM_URL"] = upstream
        bare = servers.enter_context(serving("uvicorn", "gateway_peers:pass_through", "--factory"))
        with (
            serving("ctxdash", "serve") as gateway,
            httpx2.Client(headers=headers, timeout=60) as client,
        ):
            routes = {
                "direct": Route(upstream),
                "bare": Route(bare),
                "with an id": Route(gateway, sends_conversation_id=True),
                "with no id": Route(gateway),
            }
            for strategy in ("summary", "layered"):
                ctxdash("policy", "set", "--strategy", strategy)
                print_added_times(strategy, first_byte_ms(client, routes, strategy))
            whole = asyncio.run(count_whole_streams(gateway, headers))
        rows = sum(json.loads(row)["model"] == "together" for row in ctxdash("export").splitlines())
        print(f"{STREAMS} streams at once: {whole} whole and unmixed, {rows} rows")


if __name__ == "__main__":
    main()
