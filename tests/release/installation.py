"""One checkout's commands and server, in processes of their own, on one data folder."""

import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import httpx2
import psycopg

from tests.release.models import SUMMARY_MODEL

PASSWORD = "not-a-real-password"
SECRET_KEY = "not-a-real-secret-key"
DEFAULT_UPSTREAM_KEY = "sk-FAKE-default"
STORED_UPSTREAM_KEY = "sk-FAKE-stored"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return outcome


class Installation:
    def __init__(self, checkout, folder, provider, database_url=""):
        self.folder = folder
        self.provider = provider
        self.database_url = database_url
        self.url = None
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        (self.home / "secret_key").write_text(SECRET_KEY)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CTXDASH_", "CELERY_", "DJANGO_"))
        }
        self.env |= {
            "PYTHONPATH": str(checkout),
            "DATABASE_URL": database_url,
            "CTXDASH_HOME": str(self.home),
            "CTXDASH_SUMMARY_MODEL": SUMMARY_MODEL,
            "CTXDASH_UPSTREAM_URL": provider.url,
            "CTXDASH_UPSTREAM_API_KEY": DEFAULT_UPSTREAM_KEY,
            "STORED_API_KEY": STORED_UPSTREAM_KEY,
        }

    def python(self, *arguments, **variables):
        """Runs Python on this checkout, expects success, and returns what it printed."""
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=self.env | variables,
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(self, *arguments, **variables):
        return self.python("-m", "ctxdash", *arguments, **variables)

    def connect(self):
        if self.database_url:
            return closing(psycopg.connect(self.database_url, options="-c timezone=UTC"))
        return closing(sqlite3.connect(self.home / "ctxdash.sqlite3", timeout=30))

    @contextmanager
    def serving(self):
        """Serves without a worker, so that waiting jobs wait until `working` begins."""
        arguments = ["ctxdash.asgi:application", "--port", "0", "--ws", "none", "--no-access-log"]
        with self._running("uvicorn", *arguments) as (process, log):

            def address():
                assert process.poll() is None, log.read_text()
                return re.search(r"http://127\.0\.0\.1:\d+", log.read_text())

            self.url = wait_for(address)[0]
            yield

    def working(self):
        return self._running("ctxdash", "worker")

    @contextmanager
    def _running(self, module, *arguments):
        log = self.folder / f"{module}.log"
        command = [sys.executable, "-m", module, *arguments]
        with (
            log.open("w") as output,
            subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=output, stderr=output
            ) as process,
        ):
            try:
                yield process, log
            finally:
                process.kill()

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    @contextmanager
    def browser(self):
        """A client that is logged in as the admin."""
        with self.client() as browser:
            browser.get("/login/")
            submit(browser, "/login/", username="admin", password=PASSWORD)
            yield browser


def submit(browser, path, files=None, **fields):
    """Posts a form, and expects the redirect that follows success."""
    headers = {"X-CSRFToken": browser.cookies["csrftoken"]}
    response = browser.post(path, data=fields, files=files, headers=headers)
    assert response.status_code == 302, response.text
    return response
