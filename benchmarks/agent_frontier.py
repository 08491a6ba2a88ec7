"""What does each trimmer leave of an agent's bill, and of the lines that its replies copy?

    python benchmarks/agent_frontier.py ctxdash coding_agent_gemini.jsonl coding_agent_claude.jsonl
    python benchmarks/agent_frontier.py peers   ...   # needs headroom-ai==0.42.0 distil-llm==1.58.0
    python benchmarks/agent_frontier.py replay  ...

`ctxdash` and `peers` play every logged call through each trimmer, on one yardstick: o200k tokens,
list prices, the logged output, and a cache that holds the previous prompt to the token and never
expires. Fetching dropped text back costs nothing. A cell is the bill, as a share of full
history's, and the copied lines kept.

`replay` gives what `ctxdash replay --json` says of the same policies. Its cells are the bill, as a
share of the logged one, the copied lines kept, and the bill with re-reads.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import agent_trimmers as trimmers
from agent_logs import read_logs
from agent_sessions import Run
from agent_yardstick import Trimmer, score, use_shipped_vocabulary

# keep_steps, working_set_steps and pin_max_tokens, from the hardest cut to the mildest.
AGENT_SETTINGS = [
    (1, 2, 500),
    (1, 5, 500),
    (1, 9, 500),
    (2, 10, 500),
    (2, 16, 2000),
    (4, 32, 2000),
    (4, 100, 2000),
    (8, 200, 4000),
    (96, 10, 1000),
    (128, 10, 1000),
    (128, 200, 4000),
]
POLICIES: dict[str, dict[str, Any]] = {
    f"agent ({keep}, {working_set}), pins {pins:,}": {
        "strategy": "agent",
        "keep_steps": keep,
        "working_set_steps": working_set,
        "pin_max_tokens": pins,
    }
    for keep, working_set, pins in AGENT_SETTINGS
} | {
    "layered (1, 4), pins 2,000": {
        "strategy": "layered",
        "max_turns": 1,
        "summary_at": 4,
        "pin_max_tokens": 2000,
    },
    "window (8)": {"strategy": "window", "max_turns": 8},
}
PEERS = {
    "Headroom": trimmers.headroom,
    "distil": trimmers.distil,
    "distil, its proxy's adapter": trimmers.distil_proxy_adapter,
}


def print_row(name: str, cells: Iterable[str]) -> None:
    print("|", " | ".join([name, *cells]), "|", flush=True)


def play(logs: dict[str, list[Run]], entrants: dict[str, Callable[[str], Trimmer]]) -> None:
    full = [score(runs, trimmers.full_history) for runs in logs.values()]
    print_row("Full history", (f"${each.dollars:.2f} / {each.copied:,} lines" for each in full))
    for name, trimmer_for in entrants.items():
        cells = []
        for runs, whole in zip(logs.values(), full, strict=True):
            trimmed = score(runs, trimmer_for)
            cells.append(
                f"{trimmed.dollars / whole.dollars:.1%} / {trimmed.kept / whole.copied:.1%}"
            )
        print_row(name, cells)


def replay(logs: dict[str, list[Run]], given: list[Path], folder: Path) -> None:
    own_logs = {
        path.stem: path for path in given if path.is_dir()
    }  # These are imported as they lie.
    homes = [folder / name for name in logs]
    for home, (name, runs) in zip(homes, logs.items(), strict=True):
        path = own_logs.get(name, folder / "log.jsonl")
        if name not in own_logs:
            path.write_text("".join(f"{json.dumps(run)}\n" for run in runs))
        run_ctxdash(home, "import", str(path))
    for name, fields in POLICIES.items():
        flags = [f"--{field.replace('_', '-')}={value}" for field, value in fields.items()]
        reports = [json.loads(run_ctxdash(home, "replay", "--json", *flags)) for home in homes]
        print_row(name, map(replay_cell, reports))


def replay_cell(report: dict[str, Any]) -> str:
    before = report["before"]["cost_usd"]
    after = report["after"]["cost_usd"]
    with_rereads = after + report["rereads"]["cost_usd"]
    kept = report["copied_kept"] / report["copied_needed"]
    return f"{after / before:.1%} / {kept:.1%} / {with_rereads / before:.1%}"


def run_ctxdash(home: Path, *arguments: str) -> bytes:
    environment = os.environ | {"CTXDASH_HOME": str(home), "DATABASE_URL": ""}
    return subprocess.check_output([sys.executable, "-m", "ctxdash", *arguments], env=environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", choices=["ctxdash", "peers", "replay"])
    parser.add_argument("transcripts", nargs="+", help="or folders of Claude Code's own logs")
    options = parser.parse_args()
    logs = read_logs(options.transcripts)
    print_row("", logs)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        use_shipped_vocabulary(folder)
        if options.table == "replay":
            replay(logs, [*map(Path, options.transcripts)], folder)
        elif options.table == "peers":
            trimmers.keep_peers_local(folder)
            play(logs, PEERS)
        else:
            ours = {name: partial(trimmers.ctxdash, fields) for name, fields in POLICIES.items()}
            play(logs, {"The task and the latest step": trimmers.task_and_latest_step} | ours)


if __name__ == "__main__":
    main()
