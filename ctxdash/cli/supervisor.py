"""Keeps a worker running beside the web server."""

import subprocess
import sys
import threading
import time

_RESTART_SECONDS = 2


def keep_a_worker_running() -> None:
    """Starts a worker, and starts it again whenever it exits.

    The worker exits when its standard input closes, so it can't outlive even `kill -9` of us.
    """

    def supervise() -> None:
        command = [sys.executable, "-m", "ctxdash", "worker", "--until-stdin-closes"]
        while True:
            # Its own session keeps Ctrl+C from reaching it first and printing a farewell.
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True
            )
            with worker:
                worker.wait()
            time.sleep(_RESTART_SECONDS)

    threading.Thread(target=supervise, daemon=True).start()
