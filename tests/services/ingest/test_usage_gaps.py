"""Usage that wasn't understood is flagged by name, and an unknown cache count is not 0%."""

import io

import pytest
from django.urls import reverse

from ctxdash.formats import Identities, read_entries
from ctxdash.formats.entry import Entry
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.services.findings import findings_of
from ctxdash.services.ingest import import_report
from ctxdash.services.ingest.usage_gaps import gaps_of
from ctxdash.services.projects import issue_key
from ctxdash.store.models import ApiKey, Call
from ctxdash.store.selection import Selection
from tests.builders import assistant, sized, system, user
from tests.formats.spans.builders import export, span

MODEL = {"gen_ai.request.model": "gpt-4o"}
MAIN = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 20}
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 20}


def with_usage(usage):
    return {"conversation_id": "c", "response": {"model": "gpt-4o", "choices": [], "usage": usage}}


@pytest.mark.parametrize(
    ("logged", "name"),
    [
        (export(span(1, MODEL | MAIN | {"gen_ai.usage.kv_reused_tokens": 600})), "gen_ai.usage.kv_reused_tokens"),
        (export(span(1, MODEL | MAIN | {"acme.cached_tokens": 600})), "acme.cached_tokens"),
        (with_usage(CHAT_USAGE | {"cache_read_tokens": 600}), "cache_read_tokens"),
        (with_usage(CHAT_USAGE | {"prompt_tokens_details": {"warm": 600}}), "prompt_tokens_details.warm"),
        ({"messages": [user("Hi"), assistant("Yes", usage=CHAT_USAGE | {"kv_tokens": 6})]}, "kv_tokens"),
        ({
            "id": "o", "traceId": "t", "type": "GENERATION", "startTime": "2026-03-01T12:00:00Z",
            "usageDetails": {"input": 1000, "output": 20, "total": 1020, "warm_tokens": 600},
        }, "usage.warm_tokens"),
    ],
)  # fmt: skip
def test_a_field_that_was_not_understood_is_named(record, admin_client, project, logged, name):
    report = " ".join(import_report.remarks(record(logged)))
    assert f"the usage field {name!r} wasn't understood" in report
    call = Call.objects.get()
    assert (call.input_tokens, call.unread_usage, call.cache_is_unknown) == (1000, [name], True)
    assert f"The fields: {name}." in admin_client.get("/", {"period": "all"}).text
    assert name in admin_client.get(reverse("conversation", args=[call.conversation_id])).text


def test_a_span_whose_usage_cannot_be_read_is_kept_and_is_not_free(record):
    counts = record(export(span(1, MODEL | {"acme.tokens_sent": 1000})))
    assert (counts.added, dict(counts.unread_usage)) == (1, {"acme.tokens_sent": 1})
    assert Call.objects.get().cost_usd is None


def test_tokens_on_a_span_that_names_no_model_are_still_reported(record):
    counts = record(export(span(1, {"splitter.chunk_tokens": 1000})))
    assert (counts.added, dict(counts.unread_usage)) == (0, {"splitter.chunk_tokens": 1})


def test_a_field_that_is_zero_or_repeats_a_count_is_no_alarm(record):
    more = {"cached_tokens": 600, "cacheReadTokenCount": 600, "odd_tokens": 0, "prompt_time": 2}
    assert not record(with_usage(CHAT_USAGE | more)).unread_usage


def test_real_logs_raise_no_alarm(real_logs):
    paths = [*real_logs.glob("calls/*"), *real_logs.glob("exports/*/*")]
    entries = []
    for path in paths:
        for _line, found in read_entries(io.BytesIO(path.read_bytes()), Identities()):
            if isinstance(found, SpanBatch):
                assert not any(span.unread_usage for span in found.spans)
                entries += [span.entry for span in found.spans if span.entry]
            elif isinstance(found, Entry):
                entries.append(found)
    gaps = [gaps_of(call) for entry in entries for call in entry.calls]
    assert len(gaps) > 1500
    assert [each.unread_usage for each in gaps if each.unread_usage] == []


def test_the_hit_rate_is_among_the_calls_that_count_the_cache(record, project, admin_client):
    def totals():
        headers = {"Authorization": f"Bearer {issue_key(ApiKey(project=project))}"}
        answer = admin_client.get("/api/v1/totals", headers=headers).json()
        return answer["cache_hit_rate"], answer["cache_unknown_calls"]

    record(export(span(1, MODEL | MAIN)))
    figure = admin_client.get("/", {"period": "all"}).context["figures"][-1]
    assert (figure.label, figure.value, figure.detail) == ("Cache hit rate", "–", "not in the log")
    assert totals() == (None, 1)
    record(export(span(2, MODEL | MAIN | {"gen_ai.usage.cached_tokens": 600})))
    assert totals() == (0.6, 1)
    record(export(span(3, MODEL | MAIN | {"gen_ai.usage.cached_tokens": 0})))
    assert totals() == (0.3, 1)


@pytest.mark.parametrize(("cell", "rate"), [("", None), (",0", 0)])
def test_a_table_with_no_column_for_the_cache_does_not_count_it(
    command, tmp_path, project, cell, rate
):
    path = tmp_path / "usage.csv"
    column = ",cached_tokens" if cell else ""
    path.write_text(
        f"time,model,input_tokens,output_tokens{column}\n2026-03-01,gpt-4o,900,5{cell}\n"
    )
    command("import", path)
    assert Selection(project).sums.cache_hit_rate == rate


@pytest.mark.parametrize("says", [True, False])
def test_only_a_log_that_counts_the_cache_has_findings_about_it(record, project, says):
    messages = [system(sized(3000))]
    for turn in range(1, 13):
        messages.append(user(sized(500, turn)))
        attributes = {
            "gen_ai.request.model": "claude-sonnet-4-5",
            "session.id": "c",
            "input.value": messages,
            "output.value": assistant(sized(500, 100 + turn)),
            "gen_ai.usage.input_tokens": 2500 + 1000 * turn,
            "gen_ai.usage.output_tokens": 500,
        }
        record(export(span(turn, attributes | ({"gen_ai.usage.cached_tokens": 0} if says else {}))))
        messages.append(assistant(sized(500, 100 + turn)))
    findings = findings_of(Selection(project)).findings
    assert any(finding.is_about_the_cache for finding in findings) == says
