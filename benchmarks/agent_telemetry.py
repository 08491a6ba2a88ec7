"""Do Codex's and Claude Code's telemetry and logs add up to the bill, alone and in any order?

    npm install --prefix DIR @openai/codex @anthropic-ai/claude-code
    sudo python benchmarks/agent_telemetry.py --codex PROGRAM --claude PROGRAM

Each CLI plays the session of agent_clis.py, likewise in an empty network, with the Connect page's
settings for its telemetry. Claude Code sends spans too. What it sent and the logs that it wrote
are then given to a new project for each order of each choice of sources. Exits with 1 unless each
project that has the gateway's calls or the events holds exactly the calls that the stand-in billed,
and no project holds a call twice.
"""

import argparse
import os
import shlex
import socket
import sys
import tempfile
import threading
from collections import Counter
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
import uvicorn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.agent_clis import ClaudeCode, Codex, billed_usage, enter_empty_network, run_turns
from tests.forecast.scratch import set_up_django
from tests.protocols.stand_in import serving

ROUTES = {"/v1/logs": "events", "/v1/traces": "spans"}


def snippet(name: str, url: str, key: str) -> str:
    from django.template.loader import render_to_string

    return render_to_string(f"connect/snippets/{name}.html", {"address": url, "shown_key": key})


class ReportingCodex(Codex):
    logs = ".codex/sessions"

    def set_up(self, home: Path, url: str, key: str) -> dict[str, str]:
        environment = super().set_up(home, url, key)
        with (home / ".codex/config.toml").open("a") as config:
            config.write("\n" + snippet("codex_telemetry", url, key))
        return environment


class ReportingClaudeCode(ClaudeCode):
    logs = ".claude/projects"

    def set_up(self, home: Path, url: str, key: str) -> dict[str, str]:
        words = shlex.split(snippet("claude_code_telemetry", url, key))
        settings = dict(word.split("=", 1) for word in words if word != "export")
        spans = {"CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1", "OTEL_TRACES_EXPORTER": "otlp"}
        return super().set_up(home, url, key) | settings | spans


class Batch(NamedTuple):
    route: str
    content_type: str
    body: bytes


class Tap:
    """Stands before the server, and keeps a copy of each batch of telemetry."""

    def __init__(self, application: Any) -> None:
        self.application = application
        self.batches: list[Batch] = []

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        parts = []

        async def copy() -> Any:
            message = await receive()
            parts.append(message.get("body", b""))
            return message

        await self.application(scope, copy, send)
        if scope.get("path") in ROUTES:
            content_type = dict(scope["headers"])[b"content-type"].decode()
            self.batches.append(Batch(scope["path"], content_type, b"".join(parts)))


def new_project() -> Any:
    from ctxdash.services.projects import ensure_project

    return ensure_project(f"cli-{os.urandom(4).hex()}")


def give(project: Any, source: str, batches: list[Batch], logs: Path, url: str) -> None:
    from django.core.management import call_command

    from ctxdash.services.projects import issue_key
    from ctxdash.store.models import ApiKey

    if source == "logs":
        call_command("import", str(logs), project=project.name)
        return
    key = issue_key(ApiKey(project=project))
    for batch in batches:
        if ROUTES[batch.route] == source:
            headers = {"Authorization": f"Bearer {key}", "Content-Type": batch.content_type}
            httpx2.post(url + batch.route, content=batch.body, headers=headers).raise_for_status()


def check(project: Any, order: tuple[str, ...], billed: list[tuple[int, int, int]]) -> bool:
    """Prints how the project's calls differ from the billed ones, and says whether they may."""
    answered = project.calls.filter(status="ok")
    stored = Counter(answered.values_list("input_tokens", "cache_read_tokens", "output_tokens"))
    missing = (Counter(billed) - stored).total()
    extra = (stored - Counter(billed)).total()
    print(
        f"  {', '.join(order)}: {stored.total()} of {len(billed)} calls, {missing} missing, "
        f"{extra} extra; {project.calls.exclude(status='ok').count()} failed, "
        f"{project.conversations.count()} conversation(s)",
        flush=True,
    )
    must_be_whole = "gateway" in order or "events" in order
    return not extra and not (missing and must_be_whole)


def try_cli(cli: ReportingCodex | ReportingClaudeCode, tap: Tap, url: str) -> bool:
    from ctxdash.gateway.log_queue import log_queue

    print(cli.name)
    live = new_project()
    with serving() as upstream, tempfile.TemporaryDirectory() as home:
        os.environ.update(CTXDASH_UPSTREAM_URL=upstream.url, CTXDASH_UPSTREAM_API_KEY="sk-dummy")
        stand_in = getattr(upstream, cli.api)
        tap.batches.clear()
        passed = [run_turns(cli, "full", live, stand_in, url, Path(home))]
        log_queue.flush()
        billed = billed_usage(stand_in)
        batches = list(tap.batches)
        logs = Path(home, cli.logs)
        sent = sorted({ROUTES[batch.route] for batch in batches})
        passed.append(check(live, ("gateway", *sent), billed))
        give(live, "logs", batches, logs, url)
        passed.append(check(live, ("gateway", *sent, "logs"), billed))
        for number in range(1, len(sent) + 2):
            for order in permutations([*sent, "logs"], number):
                project = new_project()
                for source in order:
                    give(project, source, batches, logs, url)
                passed.append(check(project, order, billed))
    return "events" in sent and all(passed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--codex", help="the codex program")
    parser.add_argument("--claude", help="the claude program")
    arguments = parser.parse_args()
    clis: list[ReportingCodex | ReportingClaudeCode] = []
    if arguments.codex:
        clis.append(ReportingCodex(arguments.codex, is_custom=True))
    if arguments.claude:
        clis.append(ReportingClaudeCode(arguments.claude, sends_hints=True))
    if not clis:
        parser.error("give --codex or --claude")
    enter_empty_network()
    set_up_django()
    from ctxdash.asgi import application

    tap = Tap(application)
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(tap, log_config=None, ws="none"))
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    passed = [try_cli(cli, tap, url) for cli in clis]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
