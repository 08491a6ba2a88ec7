"""Do coding agents' logs add up as ccusage adds them, how much slower, and in how much memory?

    npm install --prefix DIR ccusage
    python benchmarks/beside_ccusage.py DIR/node_modules/.bin/ccusage [--data ../shared/data]

Totals are of the public logs. Speed is of 2 and 20 copies of them, each with ids of its own, in CPU time
with start-up; ccusage runs offline, once for each agent. Copies repeat their text, so ctxdash's
caches of short texts hit more often than on real logs. Memory is the peak of an import: of 2 and
of 20 copies, and of one made-up session with a screenshot a turn and a compaction every 40.
"""

import argparse
import base64
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
ID = re.compile(r"[0-9a-f]{8}(?=-[0-9a-f]{4}-)|(?<=msg_01)\w{8}|(?<=req_01)\w{8}")
TURNS_A_COMPACTION = 40
SCREENSHOT_BYTES = 225_000
TOTALS = """
    SELECT SUM(input_tokens), SUM(cache_read_tokens), SUM(cache_write_tokens), SUM(output_tokens),
    SUM(cost_usd) FROM store_call WHERE tags LIKE ?
"""


class Run(NamedTuple):
    output: str
    cpu_seconds: float
    peak_mib: float


def run(command: list[str], environment: dict[str, str]) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=subprocess.DEVNULL
        )
        _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Failed: {' '.join(command)}")
        output.seek(0)
        return Run(output.read(), used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def ctxdash(logs: Path, home: Path) -> Run:
    environment = os.environ | {"CTXDASH_HOME": str(home), "DATABASE_URL": ""}
    return run([sys.executable, "-m", "ctxdash", "import", str(logs)], environment)


def ccusage(program: str, agent: str, logs: Path) -> Run:
    environment = {"PATH": os.environ["PATH"], "HOME": str(logs)}
    return run([program, agent, "daily", "--json", "--offline"], environment)


def write_copies(data: Path, home: Path, copies: int) -> Path:
    """Lays the public logs out as in a home folder, so many times over."""
    places = {"claude_code/projects": ".claude/projects", "codex": ".codex/sessions"}
    for source, target in places.items():
        for path in (data / "agents" / source).rglob("*.jsonl"):
            name = str(path.relative_to(data / "agents" / source))
            for copy in range(copies):
                new = home / target / renamed(name.replace("agent-", f"agent-{copy}"), copy)
                new.parent.mkdir(parents=True, exist_ok=True)
                new.write_text(renamed(path.read_text("utf-8"), copy), "utf-8")
    return home


def renamed(text: str, copy: int) -> str:
    return ID.sub(lambda found: f"{copy:02x}{found[0][2:]}", text)


def write_session(path: Path, turns: int) -> Path:
    moment = datetime(2026, 3, 1, tzinfo=UTC)
    last = None
    with path.open("w") as file:
        for turn in range(turns):
            picture = base64.b64encode(os.urandom(SCREENSHOT_BYTES)).decode()
            image = {"type": "image", "source": {"type": "base64", "data": picture}}
            question = [{"type": "text", "text": f"What is wrong in picture {turn}?"}, image]
            usage = {"input_tokens": 1500 * (turn % TURNS_A_COMPACTION + 1), "output_tokens": 9}
            reply = {"id": f"msg_{turn}", "model": "claude-sonnet-4-5", "usage": usage}
            lines = [
                {"type": "user", "message": {"content": question}},
                {"type": "assistant", "message": reply | {"content": f"Button {turn} is."}},
            ]
            if turn % TURNS_A_COMPACTION == 0:
                lines.insert(0, {"type": "system", "subtype": "compact_boundary"})
            for line in lines:
                moment += timedelta(seconds=10)
                link = {"parentUuid": last, "sessionId": "long", "timestamp": moment.isoformat()}
                last = str(uuid.uuid4())
                print(json.dumps(link | line | {"uuid": last}), file=file)
    return path


def compare_totals(program: str, logs: Path, home: Path) -> bool:
    ctxdash(logs, home)
    database = sqlite3.connect(home / "ctxdash.sqlite3")
    agree = True
    for agent in ("claude", "codex"):
        *ours, our_cost = database.execute(TOTALS, [f"%agent:{agent}%"]).fetchone()
        totals = json.loads(ccusage(program, agent, logs).output)["totals"]
        cached = [totals["cacheReadTokens"], totals["cacheCreationTokens"]]
        theirs = [totals["inputTokens"] + sum(cached), *cached, totals["outputTokens"]]
        their_cost = totals.get("totalCost", totals.get("costUSD"))
        print(f"{agent}: input, read, written and output")
        print(f"  ctxdash {ours} ${our_cost:.4f}\n  ccusage {theirs} ${their_cost:.4f}", flush=True)
        agree = agree and ours == theirs
    return agree


def megabytes(path: Path) -> float:
    return sum(each.stat().st_size for each in [path, *path.rglob("*.jsonl")]) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ccusage", help="the ccusage program")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        public = write_copies(options.data, folder / "public", 1)
        agree = compare_totals(options.ccusage, public, folder / "totals")
        for copies in (2, 20):
            logs = write_copies(options.data, folder / f"{copies} copies", copies)
            first = ctxdash(logs, folder / f"store {copies}")
            again = ctxdash(logs, folder / f"store {copies}")
            peers = [ccusage(options.ccusage, agent, logs) for agent in ("claude", "codex")]
            theirs = sum(each.cpu_seconds for each in peers)
            print(
                f"{copies} copies, {megabytes(logs):.0f} MB: ccusage {theirs:.2f} s, "
                f"{max(each.peak_mib for each in peers):.0f} MiB; ctxdash {first.cpu_seconds:.1f} s "
                f"({first.cpu_seconds / theirs:.0f} times), {first.peak_mib:.0f} MiB; unchanged "
                f"{again.cpu_seconds:.1f} s ({again.cpu_seconds / theirs:.1f} times)",
                flush=True,
            )
        for turns in (700, 7000):
            session = write_session(folder / "session.jsonl", turns)
            used = ctxdash(session, folder / f"session {turns}")
            print(
                f"One session of {megabytes(session):,.0f} MB: {used.peak_mib:.0f} MiB", flush=True
            )
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
