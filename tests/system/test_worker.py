import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from tests.builders import textbook_chat, write_lines

START_A_SWEEP = """
from ctxdash.services import sweeps, traffic
from ctxdash.tasks import send
send(sweeps.start_sweep(traffic.Selection(Project.objects.get()), ""))
"""
PROGRESS = """
SELECT state, attempts, (SELECT count(*) FROM store_sweeppoint), json_array_length(policies)
FROM store_sweep
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


def children_of(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return [int(child) for child in listed.stdout.split()]


@pytest.mark.skipif(not shutil.which("pgrep"), reason="no pgrep")
def test_a_sweep_resumes_after_its_worker_is_killed(ctxdash, tmp_path):
    chats = (textbook_chat(40, name=f"c{n}") for n in range(40))
    ctxdash.run("import", write_lines(tmp_path / "log.jsonl", *chats))
    assert ctxdash.run("shell", "-c", START_A_SWEEP).status == 0
    with (
        closing(sqlite3.connect(tmp_path / "home/ctxdash.sqlite3")) as database,
        ctxdash.serve() as server,
    ):

        def progress():
            return database.execute(PROGRESS).fetchone()

        wait_for(lambda: progress()[2])
        [worker] = children_of(server.process.pid)
        os.kill(worker, signal.SIGKILL)
        assert progress()[0] == "running"
        wait_for(lambda: progress()[0] == "done")
        _, attempts, points, policies = progress()
        assert (attempts, points) == (2, policies)

        os.kill(server.process.pid, signal.SIGKILL)
        server.process.communicate(timeout=30)  # Its pipes close only when the worker has gone too.
