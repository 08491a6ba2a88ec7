"""Do Codex and Claude Code work through the gateway, and what do they really send?

    npm install --prefix DIR @openai/codex @anthropic-ai/claude-code
    sudo python benchmarks/agent_clis.py --codex PROGRAM --claude PROGRAM

It moves itself into a network namespace with only loopback, so it needs Linux and root. Each CLI
gets an empty home folder and a key of a throwaway project. Behind the gateway is the strict
stand-in of tests/protocols, whose scripted model has the CLI run `echo` twice in each of six turns.
Each turn is a new process that resumes the session. The policy is `window` with one turn and cache
marks, and is rolled back for the fourth turn. Before the last, the CLI compacts its history; in it,
Claude Code starts a subagent. Each CLI is run in two set-ups. Exits with 1 on a failed turn, a wrong
number of conversations or auxiliary calls, logged tokens that differ from the billed ones, or more
refusals than the CLI earns with nothing cut.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path
from typing import Any

import uvicorn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.forecast.scratch import set_up_django
from tests.protocols.stand_in import Reply, serving

TURNS = 6
ROLLED_BACK_TURN = 4
SUBTASK = "Say that the subtask is done."
PROJECT_RULE = "Write every comment in French."
USUAL_HEADERS = ("host", "accept", "content-", "connection", "x-stainless", "sec-websocket")


class Codex:
    api = "responses"
    own_refusals = 0

    def __init__(self, program: str, is_custom: bool) -> None:
        self.program = program
        self.is_custom = is_custom
        self.name = "Codex, as a custom provider" if is_custom else "Codex, by openai_base_url"

    def set_up(self, home: Path, url: str, key: str) -> dict[str, str]:
        lines = ['model = "gpt-5.5"', "check_for_update_on_startup = false"]
        lines += ["analytics.enabled = false", "features.plugins = false", "features.apps = false"]
        if self.is_custom:
            lines += ['model_provider = "ctxdash"', "[model_providers.ctxdash]", 'name = "ctxdash"']
            lines += [f'base_url = "{url}/v1"', 'env_key = "CODEX_API_KEY"']
        else:
            lines.append(f'openai_base_url = "{url}/v1"')
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text("\n".join(lines))
        return {"CODEX_API_KEY": key}

    def command(self, turn: int, words: str) -> list[str]:
        resume = ["resume", "--last"] if turn > 1 else []
        return [self.program, "exec", "--skip-git-repo-check", *resume, words]

    def echo(self, text: str) -> tuple[str, dict[str, str]]:
        return "exec_command", {"cmd": f"echo {text}"}

    def compaction(self) -> list[str]:
        """It compacts before a turn that finds the history past this limit."""
        return [*self.command(2, "Go on."), "-c", "model_auto_compact_token_limit=1000"]

    def subagent(self) -> None:
        return None


class ClaudeCode:
    api = "messages"
    # After /compact it keeps its last reply's thinking, is refused, and tries again without it.
    own_refusals = 1

    def __init__(self, program: str, sends_hints: bool) -> None:
        self.program = program
        self.sends_hints = sends_hints
        self.name = f"Claude Code, {'with' if sends_hints else 'without'} hint headers"

    def set_up(self, home: Path, url: str, key: str) -> dict[str, str]:
        hints = {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"} if self.sends_hints else {}
        return hints | {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": key,
            "ANTHROPIC_MODEL": "claude-opus-5-5",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def command(self, turn: int, words: str) -> list[str]:
        resume = ["--continue"] if turn > 1 else []
        return [self.program, "-p", words, *resume, "--allowedTools", "Bash(echo *)"]

    def echo(self, text: str) -> tuple[str, dict[str, str]]:
        return "Bash", {"command": f"echo {text}"}

    def compaction(self) -> list[str]:
        return self.command(2, "/compact")

    def subagent(self) -> tuple[str, dict[str, Any]]:
        return "Agent", {"description": "A subtask", "prompt": SUBTASK, "run_in_background": False}


class Recorder:
    """Stands before the gateway, and notes what it is asked."""

    def __init__(self, application: Any) -> None:
        self.application = application
        self.routes: Counter[str] = Counter()
        self.headers: set[str] = set()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def note_status(message: Any) -> None:
            if message["type"] == "http.response.start":
                self.routes[f"{scope['method']} {scope['path']} {message['status']}"] += 1
            await send(message)

        names = [name.decode() for name, _ in scope.get("headers", [])]
        self.headers.update(name for name in names if not name.startswith(USUAL_HEADERS))
        await self.application(scope, receive, note_status)


def scripted_model(turn: int, replies: list[Reply]) -> Any:
    def answer(body: dict[str, Any]) -> Reply:
        is_side_call = not body.get("tools") or f"Turn {turn}:" not in json.dumps(body)
        return replies.pop(0) if replies and not is_side_call else Reply("<summary>Done.</summary>")

    return answer


def run_turns(cli: Any, strategy: str, project: Any, stand_in: Any, url: str, home: Path) -> bool:
    """Says whether every turn ended with the scripted answer."""
    from ctxdash.services.policies import activate
    from ctxdash.services.projects import issue_key
    from ctxdash.store.models import ApiKey
    from ctxdash.trim import Policy

    environment = {"HOME": str(home), "TMPDIR": str(home), "PATH": "/usr/bin:/bin"}
    environment |= cli.set_up(home, url, issue_key(ApiKey(project=project)))
    (home / "work").mkdir()
    for name in ("AGENTS.md", "CLAUDE.md"):
        (home / "work" / name).write_text(PROJECT_RULE)

    def run(command: list[str], expected: str = "") -> bool:
        process = subprocess.run(
            command,
            env=environment,
            cwd=home / "work",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        worked = process.returncode == 0 and expected in process.stdout
        if not worked:
            print(f"  failed: {process.stdout[-400:]} {process.stderr[-400:]}")
        return worked

    worked = []
    for turn in range(1, TURNS + 1):
        rollout = None if turn == ROLLED_BACK_TURN else 100
        activate(project, Policy(strategy, 1, 2, cache="auto"), rollout, "benchmark")
        replies = [Reply("Looking.", [cli.echo(f"{turn}-{step}")]) for step in range(2)]
        if turn == TURNS:
            worked.append(run(cli.compaction()))
            if cli.subagent():
                replies.append(Reply("", [cli.subagent()]))
        stand_in.model = scripted_model(turn, [*replies, Reply(f"Answer {turn}.")])
        worked.append(run(cli.command(turn, f"Turn {turn}: look around."), f"Answer {turn}."))
    return all(worked)


def billed_usage(stand_in: Any) -> list[tuple[int, int, int]]:
    """Gives each answered call's whole input, the part read from the cache, and the output."""
    billed = []
    for usage in (sent.response["usage"] for sent in stand_in.exchanges if sent.response):
        whole = usage["input_tokens"]
        if "input_tokens_details" in usage:
            cached = usage["input_tokens_details"]["cached_tokens"]
        else:
            cached = usage["cache_read_input_tokens"]
            whole += cached + usage["cache_creation_input_tokens"]
        billed.append((whole, cached, usage["output_tokens"]))
    return billed


def try_cli(cli: Codex | ClaudeCode, recorder: Recorder, url: str, options: Any) -> bool:
    from ctxdash.gateway.log_queue import log_queue
    from ctxdash.services.projects import ensure_project
    from ctxdash.store.models import Call

    print(cli.name)
    project = ensure_project(f"cli-{os.urandom(4).hex()}")
    recorder.routes.clear()
    recorder.headers.clear()
    with serving() as upstream, tempfile.TemporaryDirectory() as home:
        os.environ.update(CTXDASH_UPSTREAM_URL=upstream.url, CTXDASH_UPSTREAM_API_KEY="sk-dummy")
        stand_in = getattr(upstream, cli.api)
        worked = run_turns(cli, options.strategy, project, stand_in, url, Path(home))
    log_queue.flush()
    if options.dump:
        sent = [{"headers": sent.headers, "body": sent.body} for sent in stand_in.exchanges]
        (options.dump / f"{cli.name}.json").write_text(json.dumps(sent, indent=1))
    print(f"  requests: {dict(recorder.routes)}")
    print(f"  headers: {', '.join(sorted(recorder.headers))}")
    print(f"  refused upstream: {upstream.refusals}")
    without_rule = [sent for sent in stand_in.exchanges if PROJECT_RULE not in str(sent.body)]
    print(f"  calls without the project's AGENTS.md or CLAUDE.md: {len(without_rule)}")
    conversations = list(project.conversations.order_by("pk"))
    for conversation in conversations:
        calls = conversation.calls.order_by("pk")
        print(f"  conversation {conversation.name}")
        for call in calls:
            tokens = f"{call.tokens_before} -> {call.tokens_after} tokens"
            print(f"    turn {call.turn} {call.purpose} {call.side} {call.status}: {tokens}")
    answered = Call.objects.filter(project=project, status="ok")
    logged = answered.values_list("input_tokens", "cache_read_tokens", "output_tokens")
    checks = {
        "turns worked": worked,
        "no refusal added": len(upstream.refusals) <= cli.own_refusals,
        "conversations": len(conversations) == (2 if cli.subagent() else 1),
        "only the compaction is auxiliary": answered.filter(purpose="auxiliary").count() == 1,
        "usage right": sorted(logged) == sorted(billed_usage(stand_in)),
    }
    print(f"  {checks}", flush=True)
    return all(checks.values())


def enter_empty_network() -> None:
    """Starts this script again where there is only loopback, unless that is where it is."""
    if os.environ.get("IN_EMPTY_NETWORK"):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return
    command = ["unshare", "--net", sys.executable, *sys.argv]
    os.execvpe("unshare", command, os.environ | {"IN_EMPTY_NETWORK": "1"})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--codex", help="the codex program")
    parser.add_argument("--claude", help="the claude program")
    parser.add_argument("--strategy", default="window", help="`full` is the control")
    parser.add_argument("--dump", type=Path, help="a folder for the requests that went upstream")
    arguments = parser.parse_args()
    clis: list[Codex | ClaudeCode] = []
    if arguments.codex:
        clis += [Codex(arguments.codex, is_custom=True), Codex(arguments.codex, is_custom=False)]
    if arguments.claude:
        clis += [ClaudeCode(arguments.claude, sends_hints) for sends_hints in (True, False)]
    if not clis:
        parser.error("give --codex or --claude")
    enter_empty_network()
    set_up_django()
    from ctxdash.asgi import application

    recorder = Recorder(application)
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(recorder, log_config=None, ws="none"))
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    passed = [try_cli(cli, recorder, url, arguments) for cli in clis]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
