"""How long does an undo take beside its import, and how long does it keep another writer waiting?

    python benchmarks/undo.py [CALLS]

A second connection takes the write lock ten times a second, as live traffic would.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

START = datetime(2026, 1, 1, tzinfo=UTC)


class Run(NamedTuple):
    cpu_seconds: float
    longest_wait: float


def write_table(path: Path, calls: int) -> None:
    with path.open("w") as file:
        print("timestamp,model,input_tokens,output_tokens", file=file)
        for number in range(calls):
            at = START + timedelta(seconds=30 * number)
            print(f"{at.isoformat()},gpt-4o,{1000 + number % 900},50", file=file)


def run_beside_a_writer(folder: str, *arguments: str) -> Run:
    environment = os.environ | {"CTXDASH_HOME": folder, "DATABASE_URL": ""}
    command = [sys.executable, "-m", "ctxdash", *arguments]
    process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    longest_wait = 0.0
    with closing(sqlite3.connect(Path(folder, "ctxdash.sqlite3"), timeout=600)) as database:
        while True:
            began = time.monotonic()
            database.execute("BEGIN IMMEDIATE")
            longest_wait = max(longest_wait, time.monotonic() - began)
            database.commit()
            time.sleep(0.1)
            ended, status, used = os.wait4(process.pid, os.WNOHANG)
            if status:
                sys.exit(f"`ctxdash {arguments[0]}` failed.")
            if ended:
                return Run(used.ru_utime + used.ru_stime, longest_wait)


def main() -> None:
    calls = int(sys.argv[1]) if len(sys.argv) > 1 else 5_000
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "usage.csv")
        write_table(table, calls)
        run_beside_a_writer(folder, "imports")  # It makes the tables.
        imported = run_beside_a_writer(folder, "import", str(table))
        undone = run_beside_a_writer(folder, "imports", "undo", "1", "--yes")
    print(f"{calls:,} calls: {undone.cpu_seconds / imported.cpu_seconds:.2f} times the CPU time")
    print(
        f"Another writer's longest wait: {undone.longest_wait:.2f} s, "
        f"and {imported.longest_wait:.2f} s during the import"
    )


if __name__ == "__main__":
    main()
