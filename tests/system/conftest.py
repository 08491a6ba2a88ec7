import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psycopg
import pytest

from tests.conftest import needed
from tests.settings import POSTGRESQL


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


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

    def connect(self):
        url = self.env.get("DATABASE_URL")
        return closing(
            psycopg.connect(url) if url else sqlite3.connect(self.folder / "home/ctxdash.sqlite3")
        )

    def query(self, sql):
        with self.connect() as database:
            return database.execute(sql).fetchall()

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
    installation = Installation(tmp_path)
    if POSTGRESQL:
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(POSTGRESQL, autocommit=True) as server:
            server.execute(f"CREATE DATABASE {name}")
            installation.env["DATABASE_URL"] = f"{POSTGRESQL.rpartition('/')[0]}/{name}"
            yield installation
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")
    else:
        yield installation


@pytest.fixture
def redis_url(tmp_path):
    program = needed(shutil.which("redis-server"), "Redis")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        assert any("Ready to accept" in line for line in server.stdout)
        yield f"redis://127.0.0.1:{port}"
        server.terminate()
