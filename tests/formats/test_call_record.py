import pytest

from ctxdash.formats import Identities, read_entry
from ctxdash.store.models import Call, Message
from tests.builders import assistant, call, chat


def test_an_apps_own_summary_call_is_charged_to_its_conversation(record):
    body = {"choices": [{"message": assistant("In short")}]}
    summary = {"id": "1", "conversation_id": "c", "purpose": "summary", "response": body}
    assert record(summary, summary).duplicates == 1
    assert (Call.objects.get().purpose, Message.objects.count()) == ("summary", 0)


def test_a_background_response_is_billed_once(record):
    queued = {"object": "response", "id": "resp_1", "status": "queued", "output": []}
    done = queued | {"status": "completed", "usage": {"input_tokens": 50, "output_tokens": 5}}
    for response in (queued, done, queued):
        record({"request": {"model": "gpt-4o", "input": "Hi"}, "response": response})
    assert Call.objects.values_list("input_tokens", "status").get() == (50, "ok")


@pytest.mark.parametrize("field", ["history", "original"])
def test_the_untrimmed_history_may_be_responses_items(field):
    question = {"role": "user", "content": "Go on"}
    items = [
        {"role": "user", "content": "Read it"},
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "Text"},
        question,
    ]
    record = {
        "request": {"instructions": "Be brief.", "input": [question], "max_output_tokens": 500},
        "response": {"object": "response", "output": []},
        "trim": {field: items if field == "history" else {"input": items}},
    }
    entry = read_entry(record, Identities())
    assert [each.kind for each in entry.messages] == ["system", "user", "assistant", "tool", "user"]
    assert entry.calls[0].trimming.sent.total < sum(each.tokens for each in entry.messages)
    assert entry.calls[0].max_output_tokens == 500


@pytest.mark.parametrize("odd", ["n/a", -1, [], {"ms": 5}, 1e99])
def test_an_odd_duration_loses_no_call(record, odd):
    record(call(chat(1), latency_ms=odd, ttft_ms=odd))
    assert Call.objects.values_list("latency_ms", "ttft_ms").get() == (None, None)


def test_a_word_for_the_status_is_refused_only_if_it_may_tell_of_a_failure():
    [logged] = read_entry(call(chat(1), status="Success"), Identities()).calls
    assert (logged.status, logged.http_status) == ("ok", None)
    with pytest.raises(ValueError, match="status"):
        read_entry(call(chat(1), status="timeout"), Identities())
