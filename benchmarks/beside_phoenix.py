"""The same OTLP traffic into Arize Phoenix and into ctxdash, both on SQLite, with text kept.

    unshare --net sh -c 'ip link set lo up; python benchmarks/beside_phoenix.py PATH_TO_PHOENIX'

Install Phoenix apart, with opentelemetry-sdk 1.45: it doesn't start with a later one.
Its gRPC port listens on every interface, hence the network namespace. It acknowledges spans
before it stores them, so CPU time is counted until all are in the database, over all processes.
The first batch warms each up, and isn't timed.
"""

import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import Request, urlopen

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

CONVERSATIONS = 50
TURNS = 40
BATCH = 40
PORT = 8765
WORDS = (  # noqa: SIM905
    "the order refund account shipping please could you check when will it arrive we have not received "
    "an invoice for last month and our team needs to change address before then thanks again today"
).split()


class Result(NamedTuple):
    first_page_seconds: float
    idle_mib: float
    calls_a_cpu_second: float
    disk_mb: float


class Span(NamedTuple):
    turn: int
    attributes: dict[str, Any]


def sentence(dice: random.Random, words: int) -> str:
    return " ".join(dice.choices(WORDS, k=words)).capitalize() + "."


def spans() -> Iterator[Span]:
    """Yields each conversation's turns, of about 90 tokens, with the full history in every span."""
    dice = random.Random(0)
    for conversation in range(CONVERSATIONS):
        history = [("system", "You are a helpful support agent.")]
        for turn in range(TURNS):
            question = sentence(dice, words=25)
            answer = sentence(dice, words=60)
            history.append(("user", question))
            attributes = {
                "openinference.span.kind": "LLM",
                "session.id": f"chat-{conversation}",
                "llm.model_name": "gpt-4o",
                "llm.token_count.prompt": 45 + 95 * turn,
                "llm.token_count.completion": 61,
                "llm.output_messages.0.message.role": "assistant",
                "llm.output_messages.0.message.content": answer,
            }
            for at, (role, content) in enumerate(history):
                attributes[f"llm.input_messages.{at}.message.role"] = role
                attributes[f"llm.input_messages.{at}.message.content"] = content
            history.append(("assistant", answer))
            yield Span(turn, attributes)


def batches(is_interleaved: bool) -> Iterator[bytes]:
    """Yields OTLP request bodies. Interleaved, the spans go by turn and not by conversation."""
    dice = random.Random(1)
    start = time.time_ns() - 10**13
    listed = list(spans())
    if is_interleaved:
        listed.sort(key=lambda span: span.turn)
    for at in range(0, len(listed), BATCH):
        request = ExportTraceServiceRequest()
        scope = request.resource_spans.add().scope_spans.add()
        for turn, attributes in listed[at : at + BATCH]:
            begin = start + turn * 30 * 10**9
            span = scope.spans.add(
                trace_id=dice.randbytes(16), span_id=dice.randbytes(8), name="chat"
            )
            span.start_time_unix_nano = begin
            span.end_time_unix_nano = begin + 10**9
            for key, value in attributes.items():
                kind = "int_value" if isinstance(value, int) else "string_value"
                span.attributes.add(key=key, value={kind: value})
        yield request.SerializeToString()


def wait_until(server: psutil.Popen, condition: Callable[[], object]) -> None:
    """Polls until the condition holds. Exits if the server stops, or after 6,000 tries."""
    for _ in range(6000):
        if server.poll() is not None:
            sys.exit(f"It stopped. Run it by itself to see why: {server.args}")
        with suppress(OSError, sqlite3.Error):
            if condition():
                return
        time.sleep(0.1)
    sys.exit("Gave up waiting.")


def measure(
    command: list[str],
    *,
    variables: dict[str, str],
    database: Path,
    table: str,
    headers: Callable[[], dict[str, str]],
    bodies: list[bytes],
) -> Result:
    """Starts a server, sends it the bodies, and measures it until `table` holds every span."""
    url = f"http://127.0.0.1:{PORT}"
    start = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen(command, env=os.environ | variables, **quiet)

    def family() -> list[psutil.Process]:
        return [server, *server.children(recursive=True)]

    def cpu_seconds() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in family())

    def query(sql: str) -> int:
        with closing(sqlite3.connect(database, timeout=30)) as connection:
            return connection.execute(sql).fetchone()[0]

    def store(part: list[bytes], sent: dict[str, str], rows: int) -> None:
        """Posts each body until it is accepted, then waits for the table to hold `rows`."""
        for body in part:
            wait_until(server, lambda body=body: urlopen(Request(f"{url}/v1/traces", body, sent)))
        wait_until(server, lambda: query(f"SELECT count(*) FROM {table}") == rows)

    try:
        wait_until(server, lambda: urlopen(url).read())
        first_page = time.monotonic() - start
        sent = headers() | {"Content-Type": "application/x-protobuf"}
        time.sleep(10)
        idle = sum(process.memory_info().rss for process in family())
        store(bodies[:1], sent, rows=BATCH)
        before = cpu_seconds()
        store(bodies[1:], sent, rows=CONVERSATIONS * TURNS)
        rate = (CONVERSATIONS * TURNS - BATCH) / (cpu_seconds() - before)
        disk = query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return Result(
            first_page_seconds=first_page,
            idle_mib=idle / 2**20,
            calls_a_cpu_second=rate,
            disk_mb=disk / 1e6,
        )
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in family():
                process.kill()
        server.wait()


def measure_phoenix(program: str, folder: str, bodies: list[bytes]) -> Result:
    variables = {
        "PHOENIX_WORKING_DIR": folder,
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(PORT),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    return measure(
        [program, "serve"],
        variables=variables,
        database=Path(folder, "phoenix.db"),
        table="spans",
        headers=dict,
        bodies=bodies,
    )


def measure_ctxdash(folder: str, bodies: list[bytes]) -> Result:
    command = [sys.executable, "-m", "ctxdash"]
    variables = {"CTXDASH_HOME": folder, "DATABASE_URL": ""}

    def run(*arguments: str) -> str:
        return subprocess.check_output(
            [*command, *arguments], env=os.environ | variables, text=True
        )

    def headers() -> dict[str, str]:
        run("shell", "-c", "Project.objects.update(keep_text=True)")
        return {"Authorization": f"Bearer {run('key', 'create').strip()}"}

    return measure(
        [*command, "serve", "--port", str(PORT)],
        variables=variables,
        database=Path(folder, "ctxdash.sqlite3"),
        table="store_call",
        headers=headers,
        bodies=bodies,
    )


def compare(title: str, *, is_interleaved: bool) -> None:
    """Sends both servers the same batches, and prints their results side by side."""
    bodies = list(batches(is_interleaved))
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        phoenix = measure_phoenix(sys.argv[1], one, bodies)
        ctxdash = measure_ctxdash(other, bodies)
    print(f"{title:32} Phoenix  ctxdash  ratio")
    for name, theirs, ours in zip(Result._fields, phoenix, ctxdash, strict=True):
        print(f"  {name:30} {theirs:7.1f} {ours:8.1f} {ours / theirs:6.2f}", flush=True)


def main() -> None:
    compare("A batch holds one conversation", is_interleaved=False)
    compare("A batch holds 40", is_interleaved=True)


if __name__ == "__main__":
    main()
