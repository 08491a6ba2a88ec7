"""Does an import stay in bounded memory, and linear in a conversation's length?

    python benchmarks/import_scaling.py

Each import is a process of its own, on a new data folder. Times are net of start-up.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_seconds: float
    peak_memory: int
    disk: int


def measure(conversations: int, turns: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        with log.open("w") as file:
            for number in range(conversations):
                messages = [
                    {"role": role, "content": f"Chat {number}, turn {turn}. " + "Some words. " * 60}
                    for turn in range(turns)
                    for role in ("user", "assistant")
                ]
                print(
                    json.dumps({"id": number, "model": "gpt-4o", "messages": messages}), file=file
                )
        command = [sys.executable, "-m", "ctxdash", "import", str(log)]
        environment = os.environ | {"CTXDASH_HOME": folder, "DATABASE_URL": ""}
        process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit("The import failed.")
        disk = sum(path.stat().st_size for path in Path(folder).glob("ctxdash.sqlite3*"))
        return Cost(used.ru_utime + used.ru_stime, used.ru_maxrss, disk)


def main() -> None:
    start, small, large = measure(1, 1), measure(200, 20), measure(2000, 20)
    print(
        f"10 times the conversations: {large.peak_memory / small.peak_memory:.2f} times the memory"
    )
    short, long = measure(20, 200), measure(20, 2000)
    time = (long.cpu_seconds - start.cpu_seconds) / (short.cpu_seconds - start.cpu_seconds)
    disk = (long.disk - start.disk) / (short.disk - start.disk)
    print(f"10 times the turns: {time:.1f} times the CPU time, {disk:.1f} times the disk")


if __name__ == "__main__":
    main()
