import json

from ctxdash.store.models import Call

TIMES = {"startTime": "2026-03-01T12:00:00Z", "endTime": "2026-03-01T12:00:02Z"}


def test_litellm_rows(record):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 600},
    }
    row = {
        "call_type": "acompletion",
        "model": "gpt-4o",
        "messages": "{}",
        "metadata": json.dumps({"usage_object": usage}),
        **TIMES,
    }
    others = [
        {"cache_hit": "True"},
        {"call_type": "aembedding"},
        {"request_id": "b", "status": "failure"},
    ]
    tally = record(row | {"request_id": "a"}, *(row | other for other in others))
    assert list(Call.objects.values_list("status", "cache_read_tokens")) == [
        ("ok", 600),
        ("error", 0),
    ]
    assert tally.skipped.total() == 2
