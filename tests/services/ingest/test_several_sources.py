"""One call counts once, by whichever sources it arrives."""

import io
from dataclasses import replace
from decimal import Decimal
from itertools import permutations

import pytest

from ctxdash.formats import Identities, read_entries
from ctxdash.formats.entry import Entry, Source
from ctxdash.services.erasure import erase
from ctxdash.services.ingest import import_report
from ctxdash.services.ingest.batches import ingest
from ctxdash.services.projects import ensure_project
from ctxdash.store.models import Call, Conversation
from ctxdash.store.queries import overlapping_calls
from ctxdash.store.selection import Selection
from ctxdash.store.sums import Sums
from tests.api.otlp import chat_span, claude_code_event, codex_event, logs_request, traces_request
from tests.builders import assistant, call, chat, claude_usage, usage, user, write_lines
from tests.services.ingest.test_undoing import imported, undo

RESPONSE = "msg_01XFDUDYJgAACzvnptvVoYEL"
REQUEST = "req_011CVk8zT4mQw9XbR2dLp2"


def answered(response_id, messages=None, tokens=(1000, 100), **more):
    record = call(messages or chat(1), usage=usage(*tokens), **more)
    record["response"]["id"] = response_id
    return record


def span_of(response_id, number=1, tokens=(1000, 100), second=0, **more):
    return chat_span(number, tokens, second, **{"gen_ai.response.id": response_id}, **more)


def claude_record():
    response = {
        "type": "message",
        "id": RESPONSE,
        "role": "assistant",
        "content": [{"type": "text", "text": "Sure."}],
        "usage": claude_usage(100, 40_000, 1000, 200),
    }
    record = call([user("Hello")], model="claude-sonnet-4-5", conversation_id="session-1")
    return record | {"response": response, "request_id": REQUEST}


def assert_totals_are_true(project):
    everything = Selection(project, with_summaries=True)
    assert everything.sums == Sums.total(map(Sums.of, everything.calls))
    for conversation in Conversation.objects.all():
        assert conversation.call_count == conversation.calls.count() > 0


@pytest.mark.parametrize("order", list(permutations(["span", "event", "file"])))
def test_three_accounts_make_one_call_in_any_order(project, record, order):
    # The span has only the response's id and misses the cache; the event has only the request's.
    model = {"gen_ai.request.model": "claude-sonnet-4-5"}
    accounts = {
        "span": traces_request(span_of(RESPONSE, tokens=(100, 200), **model)),
        "event": logs_request(claude_code_event()),
        "file": claude_record(),
    }
    for source in order:
        record(accounts[source])
    assert [record(accounts[source]).added for source in order] == [0, 0, 0]
    stored = Call.objects.get()
    assert (stored.input_tokens, stored.cost_usd) == (41_100, Decimal("0.01905"))
    assert (stored.ranges, stored.turn) == ([[0, 1]], 1)
    assert (stored.user, stored.tags) == ("install-1", ["agent:claude-code"])
    assert Conversation.objects.get().name == "session-1"
    assert_totals_are_true(project)


def test_accounts_in_one_file_make_one_call(project, record):
    counts = record(logs_request(claude_code_event()), claude_record())
    assert (counts.added, counts.duplicates, Call.objects.count()) == (1, 1, 1)
    assert_totals_are_true(project)


@pytest.mark.parametrize("order", [1, -1])
def test_usage_from_a_poorer_account_replaces_an_estimate(project, record, order):
    without_usage = answered("chatcmpl-7")
    without_usage["response"]["usage"] = None
    for each in [without_usage, traces_request(span_of("chatcmpl-7"))][::order]:
        record(each)
    stored = Call.objects.get()
    assert (stored.usage_source, stored.cost_usd) == ("reported", Decimal("0.0035"))
    assert stored.ranges == [[0, 2]]
    assert_totals_are_true(project)


def test_a_table_row_with_the_responses_id_is_that_call(project, record, command, tmp_path):
    record(answered("gen-1772366400-Zx8Kq2"))
    rows = ["generation_id,created_at,model,tokens_prompt,tokens_completion"]
    rows.append("gen-1772366400-Zx8Kq2,2026-03-01T12:00:00Z,gpt-4o,1000,100")
    command("import", write_lines(tmp_path / "activity.csv", *rows))
    assert Call.objects.get().ranges == [[0, 2]]


@pytest.mark.parametrize("constant", ["chatcmpl-123", "chatcmpl-BFfJeRdAVFPUVWxV3OYH1tSR5KvrI"])
@pytest.mark.parametrize("at_once", [True, False])
def test_a_server_with_one_id_for_all_loses_no_call(project, record, constant, at_once):
    record(*(answered(constant, tokens=(size, 9), minute=at) for at, size in enumerate([5, 5, 7])))
    spans = [
        span_of(constant, 1, (5, 9)),
        span_of(constant, 2, (5, 9), second=60),
        span_of(constant, 3, (8, 9), second=120),  # These two came by no other source.
        span_of(constant, 4, (7, 9), second=86_400),
    ]
    for some in [spans] if at_once else [[each] for each in spans]:
        record(traces_request(*some))
    assert sorted(Call.objects.values_list("input_tokens", flat=True)) == [5, 5, 7, 7, 8]
    assert_totals_are_true(project)


def test_equal_calls_with_different_ids_are_two(record):
    record(answered("chatcmpl-1"))
    counts = record(traces_request(span_of("chatcmpl-2")))
    assert (counts.added, counts.overlapping) == (1, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_codexs_events_have_no_id_and_are_known_by_session_and_tokens(record, order):
    logged = answered("resp_1", tokens=(10_000, 300, 8000), conversation_id="thread-of-codex")
    events = logs_request(codex_event(), codex_event(second=9, input_token_count="10500"))
    first, second = [logged, events][::order]
    record(first)
    remarks = import_report.remarks(record(second))
    assert "counted once, by session and tokens" in next(remarks)
    assert list(Call.objects.values_list("input_tokens", "turn")) == [(10_000, 1), (10_500, 2)]


def test_without_an_id_both_are_kept_and_the_overlap_is_told(project, record, admin_client):
    record(answered("chatcmpl-1", conversation_id="c"))
    counts = record(traces_request(span_of(None), span_of(None, 2, second=86_400)))
    warning = "1 call: may overlap with another source's and count twice"
    assert next(import_report.remarks(counts)).startswith(warning)
    assert "1 call may overlap with another source" in admin_client.get("/?period=all").text
    erase(project, project.conversations.filter(name="c"))
    assert "may overlap" not in admin_client.get("/?period=all").text


def test_a_transcript_without_usage_is_told_to_overlap_by_its_replies(record):
    messages = {
        "gen_ai.conversation.id": "c",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Hello",
        "gen_ai.completion.0.content": "Hi",
    }
    record(traces_request(span_of("chatcmpl-1", **messages)))
    transcript = [user("Hello"), assistant("Hi"), user("Bye"), assistant("So long")]
    counts = record({"id": "c", "model": "gpt-4o", "messages": transcript})
    assert (counts.added, counts.overlapping) == (2, 1)


def test_an_erased_call_does_not_come_back_by_another_source(project, record):
    record(claude_record(), logs_request(codex_event()))
    erase(project, project.conversations.all())
    counts = record(
        logs_request(claude_code_event()),
        traces_request(span_of(RESPONSE, tokens=(100, 200))),
    )
    assert counts.skipped["erased after it had come by another source"] == 2
    codex_log = answered("resp_1", tokens=(10_000, 300), conversation_id="thread-of-codex")
    record(codex_log | {"tags": ["agent:codex"]})
    assert not Call.objects.exists()
    assert record(logs_request(claude_code_event(second=60, output_tokens=7))).added == 1


@pytest.mark.parametrize("constant", ["chatcmpl-123", "chatcmpl-BFfJeRdAVFPUVWxV3OYH1tSR5KvrI"])
def test_erasing_a_call_bars_no_other_with_its_constant_id(project, record, constant):
    record(answered(constant))
    erase(project, project.conversations.all())
    record(traces_request(span_of(constant), span_of(constant, 2, tokens=(7, 7))))
    record(traces_request(span_of(constant, 3, tokens=(8, 8), second=86_400)))
    assert list(Call.objects.values_list("input_tokens", flat=True)) == [7, 8]


@pytest.mark.parametrize("undone", list(permutations(range(3))))
def test_a_call_stays_until_every_import_that_brought_it_is_undone(project, undone):
    span = traces_request(span_of(RESPONSE, tokens=(100, 200)))
    files = [logs_request(claude_code_event()), claude_record(), span]
    records = [imported(project, [each]) for each in files]
    assert [undo(records[at]).calls_removed for at in undone] == [0, 0, 1]
    assert Selection(project).sums.calls == Call.objects.count() == 0


@pytest.mark.parametrize("order", [1, -1])
def test_a_call_that_also_came_live_outlasts_its_import(project, record, order):
    steps = [
        lambda: record(logs_request(claude_code_event())),
        lambda: imported(project, [claude_record()]),
    ]
    for step in steps[::order]:
        step()
    undo(project.imports.get())
    assert Call.objects.get().cost_usd == Decimal("0.01905")
    assert_totals_are_true(project)


@pytest.mark.parametrize("name", [None, "c"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_responses_id_as_a_name_joins_its_conversation(project, record, name, order):
    first = answered("resp_68a1", chat(1), reply="answer 1", conversation_id=name)
    second = answered("resp_68a2", chat(2), minute=1, conversation_id="resp_68a1")
    for each in 2 * [first, second][::order]:
        record(each)
    conversation = Conversation.objects.get()
    assert name in (None, conversation.name)
    assert list(conversation.calls.values_list("turn", "ranges")) == [(1, [[0, 2]]), (2, [[0, 4]])]
    assert_totals_are_true(project)


def test_the_public_calls_stay_apart_and_meet_their_second_accounts(project, real_logs):
    def give(source):
        for path in sorted((real_logs / "calls").glob("*.jsonl")):
            items = read_entries(io.BytesIO(path.read_bytes()), Identities())
            ingest(project, [(line, retold(entry, source)) for line, entry in items], pytest.fail)

    def retold(entry: Entry, source):
        calls = [replace(each, identity=each.identity + source.encode()) for each in entry.calls]
        return replace(entry, calls=calls, source=source)

    give(Source.RECORD)
    assert Call.objects.count() == 1537
    with_ids = Call.objects.exclude(response_id_key=None)
    before = sorted(with_ids.values_list("input_tokens", "output_tokens"))
    give(Source.SPAN)
    assert sorted(with_ids.values_list("input_tokens", "output_tokens")) == before
    assert_totals_are_true(project)


def test_a_merged_conversation_has_the_figures_of_one_that_came_in_order(project, record):
    first = answered("resp_68a1", chat(1), (2000, 9), reply="answer 1", conversation_id="c")
    second = answered("resp_68a2", chat(2), (2015, 9), minute=1, conversation_id="resp_68a1")
    other = ensure_project("other")
    for early, late in zip([first, second], [second, first], strict=True):
        record(early)
        record(late, into=other)
    figures = ("scale", "resent_tokens", "resent_cost_usd")
    assert list(other.calls.values_list(*figures)) == list(project.calls.values_list(*figures))


@pytest.mark.parametrize("order", [1, -1])
def test_an_overlap_is_still_told_once_a_richer_account_has_come(project, record, order):
    without_id = chat_span(1, (41_100, 200))
    for each in [traces_request(without_id), logs_request(claude_code_event())][::order]:
        record(each)
    record(claude_record())
    project.refresh_from_db()
    assert (Call.objects.count(), overlapping_calls(Selection(project)).count()) == (2, 1)


def test_an_account_with_both_ids_settles_an_overlap(project, record):
    record(traces_request(span_of(RESPONSE, tokens=(41_100, 200))))
    assert record(logs_request(claude_code_event())).overlapping == 1
    assert record(claude_record()).overlapping == 0
    assert Call.objects.get().resembles is None
