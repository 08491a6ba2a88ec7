import gzip
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError

from ctxdash.services.erasure import erase
from ctxdash.store.models import Call, Project
from tests.agent_logs import ClaudeLog
from tests.api.otlp import claude_code_event, logs_request
from tests.builders import textbook_chat, write_lines
from tests.conftest import everything_stored

TABLE = (
    "Date,Model,Input tokens,Output tokens,Ticket\n"
    "14/03/2026 10:00,gpt-4o,1000,100,T-1\n"
    "02/03/2026 10:00,gpt-4o,2000,100,T-2\n"
    "Total,,3000,200,\n"
)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_table_is_printed_as_it_would_be_read(command, tmp_path, pack):
    path = tmp_path / "usage.csv"
    path.write_bytes(pack(TABLE.encode()))
    before = everything_stored()
    printed = command("import", path, "--dry-run", "--keep-text", "--time-zone=+08:00").out
    assert everything_stored() == before
    words = " ".join(printed.split())
    for shown in (
        "Columns not used: 'Ticket' (T-1)",
        "Time zone: +08:00",
        "Date order: day-first",
        "Encoding: UTF-8",
        "3 2026-03-02 10:00:00 gpt-4o 2,000 0 0 100 $0.006",
        "4 passed over: a total",
        "2 calls would be imported 3,000 tokens in, 200 out, $0.0095",
        "From 2026-03-02 02:00 to 2026-03-14 02:00 UTC",
    ):
        assert shown in words


def test_it_fails_where_the_import_would_and_offers_what_is_left_over(command, tmp_path, capsys):
    path = tmp_path / "usage.csv"
    path.write_text(TABLE.replace("Date,Model", "When,Engine"))
    with pytest.raises(CommandError, match="Nothing was stored"):
        command("import", path, "--dry-run")
    printed = capsys.readouterr()
    assert "Columns not used: 'When' (14/03/2026 10:00), 'Engine' (gpt-4o)" in printed.out
    assert "--column timestamp=When" in printed.err


def test_a_folder_is_counted_against_what_is_stored(command, tmp_path, record):
    record(textbook_chat(2, reported=True))
    write_lines(tmp_path / "log.jsonl", textbook_chat(5, reported=True))
    (tmp_path / "usage.csv").write_text(TABLE)
    before = everything_stored()
    assert "5 calls would be imported, 2 already" in command("import", tmp_path, "--dry-run").out
    assert everything_stored() == before
    command("import", tmp_path)
    assert Call.objects.count() == 7


def test_it_leaves_out_what_came_by_another_source_or_was_erased(
    command, project, record, tmp_path
):
    for name in ("told", "erased", "new"):
        log = ClaudeLog(name)
        log.turn(name)
        log.save(tmp_path / f"{name}.jsonl")
    counts = {"input_tokens": 0, "cache_read_tokens": 1000, "cache_creation_tokens": 0}
    record(logs_request(claude_code_event(request_id="req_told", output_tokens=10, **counts)))
    command("import", tmp_path / "erased.jsonl")
    erase(project, project.conversations.filter(name="erased"))
    before = everything_stored()
    printed = command("import", tmp_path, "--dry-run").out
    assert everything_stored() == before
    assert "1 call would be imported, 1 already there" in printed
    assert "1 record: skipped: erased" in printed
    assert "1 call imported, 1 already there" in command("import", tmp_path).err


def test_it_leaves_out_what_retention_has_passed(command, project, tmp_path):
    Project.objects.update(pruned_until=datetime(2026, 3, 10, tzinfo=UTC))
    (tmp_path / "usage.csv").write_text(TABLE)
    assert "1 call would be imported" in command("import", tmp_path, "--dry-run").out
    assert "1 call imported" in command("import", tmp_path).err


def test_it_warns_of_a_table_that_would_count_twice(command, tmp_path):
    path = tmp_path / "usage.csv"
    path.write_text("time,input_tokens,output_tokens\n2026-03-01 10:00,500,20\n")
    command("import", path)
    assert "imports undo" not in command("import", path, "--dry-run").out
    assert "imports undo" in command("import", path, "--dry-run", "--time-zone", "+08:00").out
