"""Importing folders and archives, and logs that keep growing."""

import io
import json
import re
import shutil
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest
import zstandard
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from django.db.models import Count, Sum
from django.utils import timezone

from ctxdash.formats import archives
from ctxdash.formats.files import read_file
from ctxdash.formats.tables import TableOptions
from ctxdash.services import erasure
from ctxdash.services.ingest.batches import ingest
from ctxdash.services.ingest.uploads import run_upload
from ctxdash.services.upkeep import run_upkeep
from ctxdash.store.models import Call, Conversation, Import, Message, Project, Upload
from tests.agent_logs import ClaudeLog, CodexLog, text, tool_use
from tests.conftest import everything_stored

TABLE = "timestamp,model,input_tokens,output_tokens\n2026-03-01T12:00:00Z,gpt-4o,500,20\n"


def session(name="s1", turns=2, **fields):
    log = ClaudeLog(name, **fields)
    for number in range(turns):
        log.turn(f"{name}-{number}")
    return log


def outputs():
    return list(Call.objects.order_by("timestamp").values_list("output_tokens", flat=True))


@pytest.fixture
def home(tmp_path):
    """Both agents' folders: four calls, and files beside them that look like logs but are not."""
    project = tmp_path / ".claude/projects/-home-dev-shop"
    session().save(project / "s1.jsonl")
    subagent = ClaudeLog(isSidechain=True, agentId="a1")
    subagent.turn("sub")
    subagent.save(project / "s1/subagents/agent-a1.jsonl")
    (project / "s1/subagents/agent-a1.meta.json").write_text('{"agentType": "Explore"}')
    rollout = CodexLog()
    rollout.turn("a", 100)
    rollout.save(tmp_path / ".codex/sessions/2026/03/01/rollout-t1.jsonl")
    bait = json.dumps({"id": "SECRET", "messages": [{"role": "assistant", "content": "SECRET"}]})
    for name in (
        ".claude/.credentials.json", ".claude/settings.json", ".claude/todos/a.json",
        ".claude/projects/-home-dev-shop/s1/tool-results/SECRET.json", ".codex/auth.json",
        ".codex/history.jsonl",
    ):  # fmt: skip
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(bait)
    (project / "empty.jsonl").touch()
    (project / "notes.json").write_text('{"a": 1}')
    return tmp_path


@pytest.fixture
def watch(command, monkeypatch):
    """Watches a path, takes one of the steps at each pause, and then presses Ctrl-C."""

    def run(path, *steps):
        remaining = list(steps)

        def pause(_seconds):
            if not remaining:
                raise KeyboardInterrupt
            remaining.pop(0)()

        monkeypatch.setattr("time.sleep", pause)
        return command("import", path, "--watch", "--keep-text")

    return run


@pytest.mark.parametrize(
    ("folder", "calls"),
    [("", 4), (".claude", 3), (".claude/projects", 3), (".codex", 1), (".codex/sessions", 1)],
)
def test_an_agents_folder_gives_its_logs_and_nothing_else(command, home, folder, calls):
    said = command("import", home / folder, "--keep-text").err
    assert Call.objects.count() == calls
    assert len(said.splitlines()) == 1
    assert "SECRET" not in everything_stored()


def test_a_home_under_another_name_is_known_too(command, home):
    command("import", (home / ".claude").rename(home / "backup"))
    assert Call.objects.count() == 3


def test_calls_get_their_agents_tags_and_the_commands(command, home):
    command("import", home, "--user", "dev", "--tag", "team:web", "--tag", "laptop")
    call = Call.objects.get(conversation__name="s1/a1")
    assert call.tags == [
        "agent:claude-code", "repository:shop", "subagent:Explore", "team:web", "laptop",
    ]  # fmt: skip
    assert {call.user for call in Call.objects.all()} == {"dev"}


def test_an_older_subagent_is_named_by_the_call_that_started_it(command, tmp_path):
    log = ClaudeLog()
    log.user("hi")
    log.reply("a", tool_use("t1", "Task") | {"input": {"subagent_type": "Plan"}})
    log.result("t1", toolUseResult={"agentId": "3f9a"})
    log.save(tmp_path / "s1.jsonl")
    subagent = ClaudeLog(isSidechain=True, agentId="3f9a")
    subagent.turn("sub")
    command("import", subagent.save(tmp_path / "agent-3f9a.jsonl"))
    assert Call.objects.get().tags[-1] == "subagent:Plan"


def test_a_folder_may_hold_any_format_and_names_what_it_passes_over(command, tmp_path):
    (tmp_path / "usage.csv").write_text(TABLE)
    (tmp_path / "people.csv").write_text("name,age\nA,3\n")
    (tmp_path / "rollout.jsonl.zst").write_bytes(zstandard.compress(session().dump()))
    said = command("import", tmp_path).err
    assert Call.objects.count() == 3
    assert "1 file passed over" in said
    assert "people.csv" in said


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("keeps_session_id", [True, False])
def test_a_resumed_file_repeats_no_call(command, tmp_path, order, keeps_session_id):
    first = session()
    resumed = ClaudeLog("s2", first.clock)
    resumed.lines = [each | ({} if keeps_session_id else resumed.fields) for each in first.lines]
    resumed.last = first.last
    resumed.turn("later", output=7)
    command(
        "import", *[first.save(tmp_path / "1.jsonl"), resumed.save(tmp_path / "2.jsonl")][::order]
    )
    assert outputs() == [10, 10, 7]
    assert Call.objects.get(output_tokens=7).ranges == [[0, 5]]


def test_an_unchanged_file_is_not_opened_and_leaves_no_import(command, home, monkeypatch):
    command("import", home)
    monkeypatch.setattr(Path, "open", lambda path, *_: pytest.fail(f"opened {path}"))
    assert "0 calls imported" in command("import", home).err
    assert Import.objects.count() == 1


def test_an_unchanged_file_is_read_again_for_its_text(command, home):
    command("import", home)
    command("import", home, "--keep-text")
    assert not Message.objects.filter(text=None).exists()


def agent_steps():
    claude = session(turns=1)
    claude.user("more")
    claude.reply("b", text("Looking."), output=1)
    claude.reply("b", tool_use("t1"), output=1)
    claude.result("t1")
    claude.reply("b", tool_use("t2"), output=80)
    claude.result("t2")
    claude.reply("c", text("One,"), output=5)
    claude.reply("c", text("and two."), output=5)
    claude.compact()
    claude.turn("d")
    codex = CodexLog()
    codex.ask("hi")
    codex.count(100)
    codex.item("function_call", name="shell", arguments="{}", call_id="c1")
    codex.item("function_call_output", call_id="c1", output="a listing")
    codex.turn("b", 200)
    return [claude, codex]


@pytest.mark.parametrize("log", agent_steps(), ids=["claude", "codex"])
def test_a_log_imported_as_it_is_written_ends_as_one_imported_whole(command, tmp_path, log):
    content = log.dump()
    path = tmp_path / "log.jsonl"
    for size in [*range(0, len(content), 130), len(content)]:
        path.write_bytes(content[:size])
        command("import", tmp_path, "--project", "growing")
    command("import", tmp_path, "--project", "whole")

    def stored(name):
        project = Project.objects.get(name=name)
        calls = project.calls.order_by("timestamp")
        messages = Message.objects.filter(conversation__project=project).order_by("position")
        return (
            list(
                calls.values_list("output_tokens", "cost_usd", "ranges", "reply_position", "turn")
            ),
            list(messages.values_list("tokens", "turn", "is_reply")),
            list(project.conversations.values_list("cost_usd", "turns")),
        )

    assert stored("growing") == stored("whole")
    assert sum(record.calls_added for record in Import.objects.all()) == Call.objects.count()


def test_a_rewritten_or_shrunk_file_adds_what_is_new_and_loses_nothing(command, tmp_path):
    path = session(turns=3).save(tmp_path / "s1.jsonl")
    command("import", path)
    shorter = session(turns=1)
    shorter.turn("other", output=7)
    command("import", shorter.save(path))
    assert sorted(outputs()) == [7, 10, 10, 10]


def test_an_undone_imports_files_can_be_imported_again(command, tmp_path):
    log = session()
    command("import", log.save(tmp_path / "s1.jsonl").parent)
    log.turn("later")
    command("import", log.save(tmp_path / "s1.jsonl").parent)
    command("imports", "undo", Import.objects.last().pk, "--yes")
    assert Call.objects.count() == 1
    command("import", tmp_path)
    assert Call.objects.count() == 3


def test_watching_keeps_up_under_one_import(watch, tmp_path):
    log = session()
    path = tmp_path / "s1.jsonl"

    def grow():
        log.turn("later")
        log.save(path)

    said = watch(tmp_path, lambda: log.save(path), path.touch, grow, lambda: None).err
    assert Call.objects.count() == 3
    assert [
        (each.calls_added, each.tally.get("duplicates", 0)) for each in Import.objects.all()
    ] == [(3, 0)]
    assert "1 call imported" in said


def test_a_watched_tables_half_written_row_waits(watch, tmp_path):
    path = tmp_path / "usage.csv"
    path.write_text(TABLE + "2026-03-01T13:00:00Z,gpt-4o,500,3")
    watch(path, lambda: path.write_text(path.read_text() + "45\n"))
    assert outputs() == [20, 345]


def test_what_was_erased_comes_back_by_no_growth_move_or_fork(command, project, watch, tmp_path):
    log = session()
    log.save(tmp_path / "s1.jsonl")
    (tmp_path / "usage.csv").write_text(TABLE)

    def erase_and_go_on():
        erasure.erase(project, Conversation.objects.all())
        log.turn("later", output=7)
        log.save(tmp_path / "s1.jsonl")
        (tmp_path / "usage.csv").write_text(TABLE + "2026-03-02T12:00:00Z,gpt-4o,500,9\n")

    watch(tmp_path, erase_and_go_on)
    assert outputs() == [7, 9]
    log.turn("forked", output=8)
    log.lines = [line | {"sessionId": "fork"} for line in log.lines]
    command("import", log.save(tmp_path / "moved/fork.jsonl"))
    assert outputs() == [7, 8, 9]
    assert not Message.objects.exists()


def test_what_retention_dropped_is_not_counted_again(command, project, tmp_path):
    log = session(start=timezone.now() - timedelta(days=60))
    command("import", log.save(tmp_path / "s1.jsonl"))
    Project.objects.update(detail_days=30)
    run_upkeep()
    log.clock = timezone.now()
    log.turn("later", output=7)
    command("import", log.save(tmp_path / "s1.jsonl"))
    assert outputs() == [7]


def zipped(folder, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*")):
            if file != path:
                archive.write(file, file.relative_to(folder))
        archive.writestr("__MACOSX/.claude/projects/._s1.jsonl", b"\0\5\x16\7")
        archive.writestr(".DS_Store", b"\0\0\0\1Bud1")
    return path


def test_an_uploaded_zip_gives_what_its_folder_would(project, admin_client, home):
    file = SimpleUploadedFile("logs.zip", zipped(home, home / "logs.zip").read_bytes())
    url = admin_client.post("/uploads/", {"file": file}).url
    run_upload(Upload.objects.get().pk)
    assert "4 calls imported" in admin_client.get(url).text
    assert Upload.objects.get().report["problems"] == []
    assert "subagent:Explore" in Call.objects.get(conversation__name="s1/a1").tags


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_MEMBERS", "files; split it"), ("MAX_UNPACKED_BYTES", "GiB; split it")],
)
def test_a_zip_past_a_limit_is_refused_whole(command, home, monkeypatch, capsys, limit, cause):
    monkeypatch.setattr(archives, limit, 5)
    with pytest.raises(CommandError):
        command("import", zipped(home, home / "logs.zip"))
    assert cause in capsys.readouterr().err
    assert not Call.objects.exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("[Content_Types].xml", b"<Types/>", "a workbook"),
        ("readme.txt", b"Hello", "holds no log"),
        ("a/s1.jsonl", session().dump() + b"{\n", "in the file s1.jsonl: not valid JSON"),
    ],
)
def test_a_zip_says_what_is_wrong_with_it(command, tmp_path, capsys, name, content, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, content)
    with pytest.raises(CommandError):
        command("import", tmp_path / "a.zip")
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("folder", "totals"),
    [
        ("claude_code", [372, 17_842_964, 16_603_735, 1_195_357, 146_714, 0]),
        ("codex", [115, 9_253_826, 8_727_168, 0, 51_798, 22_672]),
    ],
)
def test_the_public_logs_add_up_to_their_known_totals(command, real_logs, folder, totals):
    command("import", real_logs / "agents" / folder)
    names = ("input", "cache_read", "cache_write", "output", "reasoning")
    found = Call.objects.aggregate(Count("pk"), *(Sum(f"{name}_tokens") for name in names))
    assert list(found.values()) == totals


def test_a_zip_takes_the_fuller_of_two_copies_of_a_reply(command, tmp_path):
    log = session(turns=1)
    log.user("more")
    log.reply("b", text("Looking."), output=1)
    log.save(tmp_path / "a.jsonl")
    log.reply("b", tool_use("t1"), output=80)
    log.save(tmp_path / "b.jsonl")
    command("import", zipped(tmp_path, tmp_path / "logs.zip"))
    assert outputs() == [10, 80]


def test_an_erased_sessions_text_stays_away_once_retention_has_passed(command, project, tmp_path):
    log = session(start=timezone.now() - timedelta(days=60))
    log.save(tmp_path / "s1.jsonl")
    session("s2", start=timezone.now() - timedelta(days=40)).save(tmp_path / "s2.jsonl")
    command("import", tmp_path, "--keep-text")
    erasure.erase(project, project.conversations.filter(name="s1"))
    Project.objects.update(detail_days=30)
    run_upkeep()
    log.clock = timezone.now()
    log.turn("later", output=7)
    command("import", log.save(tmp_path / "s1.jsonl"))
    assert outputs() == [7]
    assert not Message.objects.exists()


def test_a_long_session_of_short_messages_is_stored_in_several_transactions(project):
    stored_so_far = []

    def items():
        for item in read_file(io.BytesIO(session(turns=601).dump()), TableOptions()):
            stored_so_far.append(Call.objects.count())
            yield item

    ingest(project, items(), pytest.fail)
    assert 0 < stored_so_far[-1] < Call.objects.count() == 601


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_table_in_another_encoding_is_named_among_other_files(
    command, tmp_path, capsys, is_zipped
):
    folder = tmp_path / "logs"
    folder.mkdir()
    (folder / "plain.csv").write_text(TABLE)
    (folder / "gbk.csv").write_text("时间,输入,输出\n2026-03-01,500,20\n", encoding="gbk")
    path = shutil.make_archive(str(folder), "zip", folder) if is_zipped else folder
    with pytest.raises(CommandError, match="1 problem"):
        command("import", path)
    assert re.search(r"gbk\.csv.* not UTF-8", capsys.readouterr().err)
    assert outputs() == [20]
