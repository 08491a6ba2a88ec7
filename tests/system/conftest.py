import os
import re
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest


class Installation:
    """The real command, in processes of its own, on an empty data folder."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"CTXDASH_HOME": str(folder / "home")}
        self.command = [sys.executable, "-m", "ctxdash"]

    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*self.command, *map(str, arguments)]
        return subprocess.Popen(command, env=self.env, cwd=self.folder, encoding="utf-8", **pipes)

    def run(self, *arguments, stdin=None):
        process = self.start(*arguments)
        out, err = process.communicate(stdin, timeout=120)
        return SimpleNamespace(status=process.returncode, out=out, err=err)

    @contextmanager
    def serve(self):
        with self.start("serve", "--port", 0) as process:
            try:
                said = ""
                while not (address := re.search(r"http://[\d.:]+", said)):
                    line = process.stderr.readline()
                    assert line, said
                    said += line
                password = re.search(r"Password: (\w+)", said)
                yield SimpleNamespace(
                    url=address[0], password=password and password[1], process=process
                )
            finally:
                process.terminate()


@pytest.fixture
def ctxdash(tmp_path):
    return Installation(tmp_path)
