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


def spans() -> Iterator[tuple[int, dict[str, Any]]]:
    """Each conversation's turns, of about 90 tokens, with the full history in every span."""
    dice = random.Random(0)
    for conversation in range(CONVERSATIONS):
        history = [("system", "You are a helpful support agent.")]
        for turn in range(TURNS):
            question, answer = (
                " ".join(dice.choices(WORDS, k=k)).capitalize() + "." for k in (25, 60)
            )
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
            yield turn, attributes


def batches(is_interleaved: bool) -> Iterator[bytes]:
    dice, start = random.Random(1), time.time_ns() - 10**13
    listed = list(spans())
    if is_interleaved:
        listed.sort(key=lambda span: span[0])  # By turn.
    for at in range(0, len(listed), BATCH):
        request = ExportTraceServiceRequest()
        scope = request.resource_spans.add().scope_spans.add()
        for turn, attributes in listed[at : at + BATCH]:
            begin = start + turn * 30 * 10**9
            span = scope.spans.add(
                trace_id=dice.randbytes(16), span_id=dice.randbytes(8), name="chat"
            )
            span.start_time_unix_nano, span.end_time_unix_nano = begin, begin + 10**9
            for key, value in attributes.items():
                kind = "int_value" if isinstance(value, int) else "string_value"
                span.attributes.add(key=key, value={kind: value})
        yield request.SerializeToString()


def wait_until(server: psutil.Popen, condition: Callable[[], object]) -> None:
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
    variables: dict[str, str],
    database: Path,
    table: str,
    headers: Callable[[], dict[str, str]],
    bodies: list[bytes],
) -> Result:
    url, start = f"http://127.0.0.1:{PORT}", time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen(command, env=os.environ | variables, **quiet)

    def family() -> list[psutil.Process]:
        return [server, *server.children(recursive=True)]

    def cpu_seconds() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in family())

    def query(sql: str) -> int:
        with closing(sqlite3.connect(database, timeout=30)) as connection:
            return connection.execute(sql).fetchone()[0]

    try:
        wait_until(server, lambda: urlopen(url).read())
        first_page = time.monotonic() - start
        sent = headers() | {"Content-Type": "application/x-protobuf"}
        time.sleep(10)
        idle = sum(process.memory_info().rss for process in family())
        for part, stored in ((bodies[:1], BATCH), (bodies[1:], CONVERSATIONS * TURNS)):
            before = cpu_seconds()
            for body in part:
                wait_until(
                    server, lambda body=body: urlopen(Request(f"{url}/v1/traces", body, sent))
                )
            wait_until(server, lambda n=stored: query(f"SELECT count(*) FROM {table}") == n)
        rate = (stored - BATCH) / (cpu_seconds() - before)
        disk = query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return Result(first_page, idle / 2**20, rate, disk / 1e6)
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in family():
                process.kill()
        server.wait()


def phoenix(program: str, folder: str, bodies: list[bytes]) -> Result:
    variables = {
        "PHOENIX_WORKING_DIR": folder, "PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(PORT),
        "PHOENIX_TELEMETRY_ENABLED": "false", "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }  # fmt: skip
    return measure([program, "serve"], variables, Path(folder, "phoenix.db"), "spans", dict, bodies)


def ctxdash(folder: str, bodies: list[bytes]) -> Result:
    command, variables = (
        [sys.executable, "-m", "ctxdash"],
        {"CTXDASH_HOME": folder, "DATABASE_URL": ""},
    )

    def run(*arguments: str) -> str:
        return subprocess.check_output(
            [*command, *arguments], env=os.environ | variables, text=True
        )

    def headers() -> dict[str, str]:
        run("shell", "-c", "Project.objects.update(keep_text=True)")
        return {"Authorization": f"Bearer {run('key', 'create').strip()}"}

    serve, database = [*command, "serve", "--port", str(PORT)], Path(folder, "ctxdash.sqlite3")
    return measure(serve, variables, database, "store_call", headers, bodies)


def main() -> None:
    for title, is_interleaved in (
        ("A batch holds one conversation", False),
        ("A batch holds 40", True),
    ):
        bodies = list(batches(is_interleaved))
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            theirs, ours = phoenix(sys.argv[1], one, bodies), ctxdash(other, bodies)
        print(f"{title:32} Phoenix  ctxdash  ratio")
        for name, a, b in zip(Result._fields, theirs, ours, strict=True):
            print(f"  {name:30} {a:7.1f} {b:8.1f} {b / a:6.2f}", flush=True)


if __name__ == "__main__":
    main()
