import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

from django.core.management import call_command

from tests.builders import call, chat, textbook_chat
from tests.conftest import ROOT


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", check=True, dry_run=True)
    assert "No changes" in capsys.readouterr().out


def test_commands_can_all_be_first_on_an_empty_folder(ctxdash):
    commands = (
        ["key", "create"],
        ["export", "--format", "csv"],
        ["replay", "--json"],
        ["policy", "set"],
    )
    with ThreadPoolExecutor(4) as pool:
        key, export, replay, policy = pool.map(lambda arguments: ctxdash.run(*arguments), commands)
    assert [run.status for run in (key, export, replay, policy)] == [0, 0, 0, 0]
    assert len(key.out.split()) == 1
    assert export.out.startswith("id,conversation_id,")
    assert json.loads(replay.out)["before"]["input_tokens"] == 0


def test_manage_py_imports_from_a_pipe_and_exits_with_the_verdict(ctxdash):
    ctxdash.command = [sys.executable, str(ROOT / "manage.py")]
    run = ctxdash.run("import", "-", stdin=json.dumps(textbook_chat(2)) + "\nbad")
    assert (run.status, run.out) == (1, "")
    assert "-:2: not a JSON object" in run.err
    assert len(ctxdash.run("export").out.splitlines()) == 2


def test_a_server_takes_calls_at_once_and_shows_its_password_once(ctxdash):
    headers = {"Authorization": f"Bearer {ctxdash.run('key', 'create').out.strip()}"}
    with ctxdash.serve() as server:

        def post(turn):
            body = json.dumps(call(chat(turn), f"answer {turn}", conversation_id="c", minute=turn))
            with urlopen(Request(f"{server.url}/api/v1/calls", body.encode(), headers)) as response:
                return json.load(response)["accepted"]

        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(post, [*range(1, 13)] * 2)) == 12
        taken = ctxdash.run("serve", "--port", server.url.rpartition(":")[2])
    assert server.password
    assert (taken.status, "Try another --port" in taken.err) == (1, True)
    assert [json.loads(row)["turn"] for row in ctxdash.run("export").out.splitlines()] == [
        *range(1, 13)
    ]
    with ctxdash.serve() as again:
        assert again.password is None


def test_a_wheel_built_from_the_sdist_serves_outside_the_checkout(ctxdash, tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)  # The working folder comes first on the import path.
    shell = ctxdash.run("shell", "-v0", "-c", "from ctxdash import demo; print(demo.__file__)")
    assert shell.out.startswith(str(tmp_path))
    assert (tmp_path / "ctxdash/demo/scripts/agent.toml").exists()
    assert ctxdash.run("import", "-", stdin=json.dumps(textbook_chat(1))).status == 0
    with ctxdash.serve() as server:
        for path in (
            "login/",
            "static/charts.js",
            "static/django_htmx/htmx-2.min.js",
            "admin/login/",
        ):
            with urlopen(f"{server.url}/{path}") as response:
                assert response.status == 200
