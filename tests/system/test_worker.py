"""Jobs in real workers: the one that `serve` keeps on the embedded broker, and two on Redis."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest

from tests.builders import textbook_chat, write_lines
from tests.conftest import needed
from tests.system.conftest import wait_for

START_A_SWEEP = """
from ctxdash.services.tune import sweeps
from ctxdash.store.selection import Selection
from ctxdash.tasks import send
send(sweeps.start_sweep(Selection(Project.objects.get()), ""))
"""
START_EACH_JOB_TWICE = """
import io
from ctxdash.services.ingest import uploads
from ctxdash.services.recall import runs, scenarios
from ctxdash.tasks import send
from ctxdash.trim import Policy
project = Project.objects.get()
run = runs.new_run(project, scenarios.suite_of(project)[:3], [Policy("window")], model="gpt-4o", repeats=1)
table = io.BytesIO(b"model,input_tokens,output_tokens\\nuploaded,5,1")
for job in [runs.start_run(run), uploads.start_upload(Upload(project=project, size=1), table)] * 2:
    send(job)
"""
PROGRESS = "SELECT state, attempts, (SELECT count(*) FROM store_sweeppoint) FROM store_sweep"


def start_sweep(ctxdash):
    chats = (textbook_chat(40, name=f"c{n}") for n in range(40))
    ctxdash.run("import", write_lines(ctxdash.folder / "log.jsonl", *chats))
    assert ctxdash.run("shell", "-c", START_A_SWEEP).status == 0


def assert_sweep_ends_at_the_second_attempt(ctxdash):
    wait_for(lambda: ctxdash.query(PROGRESS)[0][0] == "done")
    [(policies,)] = ctxdash.query("SELECT CAST(policies AS text) FROM store_sweep")
    assert ctxdash.query(PROGRESS) == [("done", 2, len(json.loads(policies)))]


@pytest.fixture
def start_workers(ctxdash, redis_url):
    ctxdash.env["CELERY_BROKER_URL"] = redis_url
    with ExitStack() as stack:

        def start(number):
            workers = [stack.enter_context(ctxdash.start("worker")) for _ in range(number)]
            stack.callback(lambda: [worker.kill() for worker in workers])
            return workers

        yield start


def test_a_sweep_resumes_after_its_worker_is_killed(ctxdash):
    pgrep = needed(shutil.which("pgrep"), "pgrep")
    start_sweep(ctxdash)
    with ctxdash.serve() as server:
        wait_for(lambda: ctxdash.query(PROGRESS)[0][2])
        os.kill(
            int(subprocess.check_output([pgrep, "-P", str(server.process.pid)])), signal.SIGKILL
        )
        assert_sweep_ends_at_the_second_attempt(ctxdash)

        os.kill(server.process.pid, signal.SIGKILL)
        server.process.communicate(timeout=30)  # Its pipes close only when the worker has gone too.


def test_on_redis_one_of_two_workers_finishes_a_killed_ones_job(ctxdash, start_workers):
    start_sweep(ctxdash)
    [doomed] = start_workers(1)
    wait_for(lambda: ctxdash.query(PROGRESS)[0][2])
    doomed.kill()
    start_workers(2)
    assert_sweep_ends_at_the_second_attempt(ctxdash)


def test_on_redis_two_workers_do_each_job_once_and_upkeep_applies_retention(
    provider, ctxdash, start_workers, tmp_path
):
    ctxdash.run("import", "--keep-text", write_lines(tmp_path / "log.jsonl", textbook_chat(2)))
    ctxdash.run("shell", "-c", "Project.objects.update(text_days=1)")
    start_workers(2)
    assert ctxdash.run("shell", "-c", START_EACH_JOB_TWICE).err == ""
    jobs = (
        "SELECT state, attempts FROM store_recallrun UNION SELECT state, attempts FROM store_upload"
    )
    wait_for(lambda: ctxdash.query(jobs) == [("done", 1)])
    assert len(provider.requests) == 6
    assert ctxdash.query("SELECT count(*) FROM store_call WHERE model = 'uploaded'") == [(1,)]
    wait_for(lambda: not ctxdash.query("SELECT 1 FROM store_message WHERE text IS NOT NULL"))
