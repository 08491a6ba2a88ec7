"""Every documented command line and variable still works, and the reference lists every flag."""

import re

import pytest
from django.core.management import get_commands, load_command_class

from tests.conftest import ROOT

POLICY = (
    "--strategy layered --max-turns 2 --summary-at 6 --budget-pct 60 --max-input-tokens 900 "
    "--max-messages 40 --summary-max-tokens 300 --pin-max-tokens 200 --top-k 3 "
    "--max-age-minutes 30 --pin-pattern a --pin-pattern b --pin-patterns c"
)
COMMAND_LINES = [
    "serve --host 127.0.0.1 --port 8001 --demo",
    "import a.jsonl - --keep-text --model m --column input_tokens=In --column cost_usd= "
    "--date-order day-first",
    "import a.csv --date-order month-first",
    "export --format jsonl",
    "export --format csv",
    "key create --name app",
    "key list",
    "key revoke ctx_0123",
    "delete chat-1 --yes",
    "delete --user kim",
    f"policy set {POLICY} --rollout 50",
    "policy set --rollout shadow",
    f"replay {POLICY} --model m --summary-model m --json",
    "tune --min-recall 0.99 --model m --sample 100 --json",
    f"recall {POLICY} --model m --summary-model m --min-pass 0.9 --max-cost 1.50 --repeats 2",
    "recall --scenarios own.jsonl --strategies full,window,summary,budget,selective,layered",
    "recall --resume 1 --json",
    "worker",
]
_DJANGOS_FLAGS = {"--help", "--skip-checks"}


def parser_of(command):
    return load_command_class(get_commands()[command], command).create_parser("ctxdash", command)


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_a_command_line_is_understood(line):
    command, *arguments = line.split()
    assert parser_of(command).parse_args([*arguments, "--project", "shop"]).project == "shop"


def test_djangos_documented_commands_are_there():
    assert {"changepassword", "check", "axes_reset"} <= get_commands().keys()


def test_the_reference_lists_every_flag():
    flag = r"--[a-z][a-z-]*"
    listed = set(re.findall(flag, (ROOT / "docs/reference.md").read_text(encoding="utf-8")))
    for command, app in get_commands().items():
        if app.startswith("ctxdash"):
            flags = set(re.findall(flag, parser_of(command).format_usage()))
            assert flags - listed - _DJANGOS_FLAGS == set(), command


def test_variables_reach_the_settings(upgraded):
    variables = {
        "CTXDASH_TIME_ZONE": "Asia/Shanghai",
        "CTXDASH_HTTPS": "1",
        "CTXDASH_ALLOWED_HOSTS": "a.example.com,b.example.com",
        "CTXDASH_SECRET_KEY": "another-fake-secret",
        "CELERY_BROKER_URL": "memory://",
    }
    lines = upgraded.run("diffsettings", **variables).splitlines()
    settings = dict(line.removesuffix("  ###").split(" = ", 1) for line in lines if " = " in line)
    assert settings["TIME_ZONE"] == "'Asia/Shanghai'"
    assert settings["SECURE_SSL_REDIRECT"] == settings["SESSION_COOKIE_SECURE"] == "True"
    assert "'a.example.com', 'b.example.com'" in settings["ALLOWED_HOSTS"]
    assert settings["SECRET_KEY"] == "'another-fake-secret'"
    assert settings["CELERY_BROKER_URL"] == "'memory://'"
