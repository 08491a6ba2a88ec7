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


def write_log(path: Path, conversations: int, turns: int) -> None:
    with path.open("w") as file:
        for number in range(conversations):
            messages = [
                {"role": role, "content": f"Chat {number}, turn {turn}. " + "Some words. " * 60}
                for turn in range(turns)
                for role in ("user", "assistant")
            ]
            print(json.dumps({"id": number, "model": "gpt-4o", "messages": messages}), file=file)


def measure(conversations: int, turns: int) -> Cost:
    """Imports a made-up log of this size, and returns what that cost."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        write_log(log, conversations, turns)
        command = [sys.executable, "-m", "ctxdash", "import", str(log)]
        environment = os.environ | {"CTXDASH_HOME": folder, "DATABASE_URL": ""}
        process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit("The import failed.")
        disk = sum(path.stat().st_size for path in Path(folder).glob("ctxdash.sqlite3*"))
        return Cost(
            cpu_seconds=used.ru_utime + used.ru_stime, peak_memory=used.ru_maxrss, disk=disk
        )


def main() -> None:
    start = measure(conversations=1, turns=1)
    small = measure(conversations=200, turns=20)
    large = measure(conversations=2000, turns=20)
    memory = large.peak_memory / small.peak_memory
    print(f"10 times the conversations: {memory:.2f} times the memory")
    short = measure(conversations=20, turns=200)
    long = measure(conversations=20, turns=2000)
    time = (long.cpu_seconds - start.cpu_seconds) / (short.cpu_seconds - start.cpu_seconds)
    disk = (long.disk - start.disk) / (short.disk - start.disk)
    print(f"10 times the turns: {time:.1f} times the CPU time, {disk:.1f} times the disk")


if __name__ == "__main__":
    main()
