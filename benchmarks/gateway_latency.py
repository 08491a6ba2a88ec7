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
from typing import Any

import httpx2
from gateway_peers import STREAMS

CHATS, TIMED_TURNS, PAUSE = 4, range(35, 45), 0.06
QUESTION = "Chat {}, turn {}: order TH-{} came with a torn strap. What can you do about it? "


@contextmanager
def serving(*command: str, **environment: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "-m", *command, "--port", str(port)],
        env=os.environ | environment,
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
    command = [sys.executable, "-m", "ctxdash", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def text_of(stream: str) -> str:
    events = (json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: {"))
    return "".join(choice["delta"]["content"] for event in events for choice in event["choices"])


def first_bytes(client: httpx2.Client, routes: dict[str, Any], name: str) -> dict[str, float]:
    times: dict[str, list[float]] = {route: [] for route in routes}
    for chat in range(CHATS):
        histories = {r: [{"role": "system", "content": "You help a shop. " * 40}] for r in routes}
        for turn in range(TIMED_TURNS.stop):
            for route, (url, has_id) in routes.items():
                chat_id, history = f"{name} {route} {chat}", histories[route]
                history.append(
                    {"role": "user", "content": QUESTION.format(chat_id, turn, 10000 + turn)}
                )
                body = json.dumps({"model": "gpt-4o", "stream": True, "messages": history})
                headers = {"X-Conversation-Id": chat_id} if has_id else {}
                time.sleep(PAUSE if turn in TIMED_TURNS else 0.01)
                start = time.perf_counter()
                with client.stream(
                    "POST", f"{url}/chat/completions", content=body, headers=headers
                ) as r:
                    pieces = r.iter_text()
                    first = next(pieces)
                    times[route] += [time.perf_counter() - start] * (turn in TIMED_TURNS)
                    history.append(
                        {"role": "assistant", "content": text_of(first + "".join(pieces))}
                    )
    return {route: 1000 * statistics.median(each) for route, each in times.items()}


async def whole_streams(url: str, headers: dict[str, str]) -> int:
    async def one(number: int) -> bool:
        said = f"stream {number} " * 20
        body = {
            "model": "together",
            "stream": True,
            "messages": [{"role": "user", "content": said}],
        }
        return text_of((await client.post(f"{url}/chat/completions", json=body)).text) == said * 2

    limits = httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(headers=headers, limits=limits, timeout=120) as client:
        return sum(await asyncio.gather(*map(one, range(STREAMS))))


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
            routes = {"direct": (upstream, False), "bare": (bare, False)}
            routes |= {"with an id": (gateway, True), "with no id": (gateway, False)}
            for strategy in ("summary", "layered"):
                ctxdash("policy", "set", "--strategy", strategy)
                times = first_bytes(client, routes, strategy)
                added = {route: ms - times["direct"] for route, ms in times.items()}
                for route in list(routes)[2:]:
                    ratio, floor = added[route] / added["bare"], added["bare"]
                    print(
                        f"{strategy}, {route}: adds {added[route]:.1f} ms, {ratio:.1f} times {floor:.1f} ms"
                    )
            whole = asyncio.run(whole_streams(gateway, headers))
        rows = sum(json.loads(row)["model"] == "together" for row in ctxdash("export").splitlines())
        print(f"{STREAMS} streams at once: {whole} whole and unmixed, {rows} rows")


if __name__ == "__main__":
    main()
