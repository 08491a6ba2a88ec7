"""`ctxdash worker`: runs background jobs."""

import os
import sys
import threading
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from ctxdash.cli import base


class Command(base.Command):
    help = "Run background jobs. `serve` starts one worker by itself."
    needs_costs = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--until-stdin-closes", action="store_true", help=SUPPRESS)

    def handle(self, *args: Any, **options: Any) -> None:
        from ctxdash.tasks.worker import run_worker  # SQLAlchemy would slow `ctxdash --help`.

        if options["until_stdin_closes"]:
            threading.Thread(target=_exit_with_parent, daemon=True).start()
        run_worker()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)  # A job that is cut short resumes at the next start.
