"""Erasure and retention reach what imports, matching and merging leave behind."""

import io
from datetime import timedelta

import pytest
from django.utils import timezone

from ctxdash.services.erasure import erase, erase_user
from ctxdash.services.ingest import uploads
from ctxdash.services.upkeep import run_upkeep
from ctxdash.store.models import Call, Conversation, Import, Project, RecallRun, Upload
from tests.api.otlp import logs_request, message_events, traces_request
from tests.builders import call, chat, usage, user, write_lines
from tests.conftest import everything_stored
from tests.services.ingest.test_several_sources import answered, span_of


def test_a_call_that_moves_to_another_conversation_takes_its_text(project, record):
    Project.objects.update(keep_text=True)

    def span(number, question):
        prompt = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": question}
        return span_of(f"chatcmpl-{number}", number, **prompt, **{"gen_ai.conversation.id": "all"})

    record(traces_request(span(1, "My diagnosis"), span(2, "The weather")))
    record(answered("chatcmpl-1", [user("My diagnosis")], conversation_id="mine"))
    erase(project, project.conversations.filter(name="mine"))
    assert "My diagnosis" not in everything_stored()
    assert Call.objects.get().ranges == [[0, 1]]


def test_a_run_that_quotes_a_merged_conversation_is_erased_with_it(project, record):
    record(answered("resp_68a2", chat(2), minute=1, conversation_id="resp_68a1"))
    run = RecallRun.objects.create(
        project=project, scenario_definitions=[], policy_definitions=[], repeats=1
    )
    run.sources.add(Conversation.objects.get())
    record(answered("resp_68a1", chat(1), reply="answer 1", conversation_id="c"))
    erase(project, project.conversations.filter(name="c"))
    assert not RecallRun.objects.exists()


def test_events_that_wait_for_an_absorbed_span_are_erased_with_its_call(project, record):
    record(answered("chatcmpl-1"), traces_request(span_of("chatcmpl-1")))
    record(logs_request(*message_events(1, [user("Hello")], "Hi")))
    erase(project, project.conversations.all())
    assert not project.waiting_messages.exists()


def test_a_folder_brings_back_no_erased_call_that_had_come_live(command, project, record, tmp_path):
    first = call(chat(1), usage=usage(100), conversation_id="c")
    record(first)
    erase(project, project.conversations.all())
    write_lines(tmp_path / "log.jsonl", first, call([user("Hi")], usage=usage(7), minute=1))
    command("import", tmp_path)
    assert Call.objects.get().input_tokens == 7


@pytest.fixture
def named_files(command, project, tmp_path):
    """Ann's calls, imported twice and uploaded, and another user's."""
    anns = write_lines(tmp_path / "ann.jsonl", call(chat(1), user="ann", conversation_id="a"))
    command("import", anns)
    command("import", anns)
    more = write_lines(tmp_path / "more", call(chat(2), user="ann", conversation_id="b"))
    upload = Upload(project=project, name="chats-of-ann.jsonl", size=1)
    uploads.run_upload(uploads.start_upload(upload, io.BytesIO(more.read_bytes())).pk)
    now = timezone.now().isoformat()
    command("import", write_lines(tmp_path / "bo.jsonl", call(chat(3)) | {"timestamp": now}))


def test_an_erased_users_name_stays_in_no_files_name(project, named_files, admin_client):
    erase_user(project, "ann")
    assert "ann.jsonl" not in everything_stored()
    assert "bo.jsonl" in admin_client.get("/imports/").text


def test_retention_takes_the_names_of_imports_whose_calls_have_gone(project, named_files):
    Import.objects.update(started_at=timezone.now() - timedelta(days=31))
    Project.objects.update(detail_days=30)
    run_upkeep()
    assert "ann.jsonl" not in everything_stored()
    assert "bo.jsonl" in everything_stored()
