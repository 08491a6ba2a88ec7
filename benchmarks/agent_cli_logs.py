"""Do the logs that Codex and Claude Code really write add up to what they were billed?

    npm install --prefix DIR @openai/codex @anthropic-ai/claude-code
    sudo python benchmarks/agent_cli_logs.py --codex PROGRAM --claude PROGRAM

As in agent_clis.py, each CLI gets an empty home folder and only loopback, but talks straight to the
stand-in. It works three turns with parallel tools, compacts after the first, and is then forked;
Claude Code also starts a subagent. Its home folder is imported. Exits with 1 unless each call's
input, cached and output tokens are those billed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from agent_clis import (
    ClaudeCode,
    Codex,
    Reply,
    billed_usage,
    enter_empty_network,
    scripted_model,
    serving,
    set_up_django,
)

TURNS = 3
THREAD_ID_LENGTH = 36


def fork_command(cli: Codex | ClaudeCode, home: Path, words: str) -> list[str]:
    if isinstance(cli, ClaudeCode):
        return [*cli.command(2, words), "--fork-session"]
    thread = next(home.glob(".codex/sessions/**/*.jsonl")).stem[-THREAD_ID_LENGTH:]
    return [cli.program, "exec", "--skip-git-repo-check", "fork", thread, words]


def work(cli: Codex | ClaudeCode, home: Path) -> list[tuple[int, int, int]]:
    """Has the CLI write its logs, and gives what the stand-in billed."""
    (home / "work").mkdir()
    with serving() as upstream:
        stand_in = getattr(upstream, cli.api)
        environment = {"HOME": str(home), "TMPDIR": str(home), "PATH": "/usr/bin:/bin"}
        environment |= cli.set_up(home, upstream.url.removesuffix("/v1"), "sk-dummy")

        def run(command: list[str]) -> None:
            subprocess.run(
                command, env=environment, cwd=home / "work", stdin=subprocess.DEVNULL,
                capture_output=True, timeout=180, check=True,
            )  # fmt: skip

        for turn in range(1, TURNS + 2):
            replies = [Reply("Looking.", [cli.echo(f"{turn}-{step}") for step in range(turn)])]
            if turn == 2:
                run(cli.compaction())
                if cli.subagent():
                    replies.append(Reply("", [cli.subagent()]))
            stand_in.model = scripted_model(turn, [*replies, Reply(f"Answer {turn}.")])
            words = f"Turn {turn}: look around."
            run(cli.command(turn, words) if turn <= TURNS else fork_command(cli, home, words))
        return billed_usage(stand_in)


def adds_up(cli: Codex | ClaudeCode) -> bool:
    from django.core.management import call_command

    from ctxdash.store.models import Call

    with tempfile.TemporaryDirectory() as home:
        billed = work(cli, Path(home))
        call_command("import", home, "--project", cli.api)
    calls = Call.objects.filter(project__name=cli.api)
    logged = list(calls.values_list("input_tokens", "cache_read_tokens", "output_tokens"))
    are_equal = sorted(logged) == sorted(billed)
    print(
        f"{type(cli).__name__}: {len(billed)} calls billed, {len(logged)} imported, "
        f"{calls.filter(purpose='auxiliary').count()} auxiliary, "
        f"{calls.filter(follows_compaction=True).count()} after a compaction, in "
        f"{len({call.conversation_id for call in calls})} conversations; equal tokens: {are_equal}"
    )
    return are_equal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--codex", required=True, help="the codex program")
    parser.add_argument("--claude", required=True, help="the claude program")
    options = parser.parse_args()
    enter_empty_network()
    set_up_django()
    clis = [Codex(options.codex, is_custom=True), ClaudeCode(options.claude, sends_hints=False)]
    results = [adds_up(cli) for cli in clis]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
