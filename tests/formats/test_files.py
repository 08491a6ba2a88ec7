import io
import json
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError

from ctxdash.formats import Problem
from ctxdash.formats.files import read_file
from ctxdash.formats.tables import TableOptions
from ctxdash.services.projects import issue_key
from ctxdash.store.models import ApiKey, Call
from tests.builders import call, chat, usage, write_lines

GOOD = json.dumps(call(chat(1), usage=usage(10, 1)))


def problems_in(content):
    stream = io.BytesIO(content if isinstance(content, bytes) else content.encode())
    return [item for item in read_file(stream, TableOptions()) if isinstance(item, Problem)]


@pytest.mark.parametrize(
    "content",
    [
        '{"level": "info", "msg": "started"}\n{"level": "warn"}\n',
        '{"level": "info"}\n' * 12_000,
        json.dumps([{"name": "a"}, {"name": "b"}, {"name": "c"}], indent=2),
        '{"request": "GET / HTTP/1.1", "status": 200}\n' * 40,
        "{'python': 'repr'}\n" * 40,
        'starting\n{"pid": 1}\nlistening\nstopped\n',
        b"%PDF-1.7\n" + bytes(range(256)) * 50,
        bytes(range(256)) * 50,
    ],
    ids=lambda content: repr(content[:12]),
)
def test_a_file_of_an_unknown_kind_gives_one_message(command, tmp_path, capsys, content):
    path = tmp_path / "unknown"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(CommandError, match="1 problem"):
        command("import", path)
    assert capsys.readouterr().err.count(f"{path}:1: ") <= 1


def test_unknown_lines_beside_a_good_one_are_each_reported():
    lines = ['{"level": "info"}'] * 7 + [GOOD, '{"level": "info"}']
    assert [problem.line for problem in problems_in("\n".join(lines))] == [1, 2, 3, 4, 5, 6, 7, 9]


def dated(days_ahead):
    at = datetime.now(UTC) + timedelta(days=days_ahead)
    return call(chat(1), usage=usage(100 + days_ahead, 1)) | {"timestamp": at.isoformat()}


def test_a_file_loses_only_its_call_in_the_far_future(command, tmp_path, capsys):
    with pytest.raises(CommandError):
        command("import", write_lines(tmp_path / "log.jsonl", dated(1), dated(400)))
    assert ":2: the date" in capsys.readouterr().err
    assert Call.objects.get().input_tokens == 101


def test_the_apis_refuse_the_far_future(client, project):
    headers = {"Authorization": f"Bearer {issue_key(ApiKey(project=project))}"}
    nanoseconds = str(int(datetime(2099, 1, 1, tzinfo=UTC).timestamp()) * 10**9)
    attributes = [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "gen_ai.request.model", "value": {"stringValue": "gpt-4o"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": 5}},
    ]
    span = {
        "traceId": "1" * 32,
        "spanId": "2" * 16,
        "startTimeUnixNano": nanoseconds,
        "endTimeUnixNano": nanoseconds,
        "attributes": attributes,
    }
    bodies = {
        "/api/v1/calls": dated(400),
        "/v1/traces": {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]},
    }
    for route, body in bodies.items():
        reply = client.post(route, json.dumps(body), "application/json", headers=headers)
        assert "days in the future" in reply.text
    assert not Call.objects.exists()
