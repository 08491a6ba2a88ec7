from decimal import Decimal

import pytest

from ctxdash.formats import Identities
from ctxdash.formats.batches import read_batch_line
from ctxdash.store.models import Call
from tests.builders import assistant, usage

DECEMBER_2026 = 1_796_200_000
MARCH_2025 = 1_741_000_000


def line(body, number=1, status=200):
    response = {"status_code": status, "request_id": f"req_{number}", "body": body}
    return {"id": f"batch_req_{number}", "custom_id": "task", "response": response, "error": None}


def completion(created=DECEMBER_2026):
    return {
        "id": "chatcmpl-1",
        "created": created,
        "model": "gpt-4o-2024-08-06",
        "service_tier": "default",
        "choices": [{"message": assistant("Yes.")}],
        "usage": usage(100_000, 10_000),
    }


@pytest.mark.parametrize("created", [DECEMBER_2026, MARCH_2025])
def test_openais_output_costs_half(record, created):
    record(line(completion(created)))
    call = Call.objects.get()
    assert call.timestamp.timestamp() == created
    assert (call.service_tier, call.cost_usd) == ("batch", Decimal("0.175"))  # $1.25 and $5.


def test_a_batch_of_responses_is_read(record):
    body = {"object": "response", "id": "resp_1", "model": "gpt-5", "output": []}
    record(line(body | {"usage": {"input_tokens": 100_000, "output_tokens": 10_000}}))
    assert Call.objects.get().cost_usd == Decimal("0.1125")  # Half of $1.25 and $10.


def test_a_batch_of_embeddings_is_skipped(record):
    body = {"object": "list", "data": [], "usage": {"prompt_tokens": 5}}
    assert record(line(body)).skipped.total() == 1


def test_anthropics_results_cost_half(record):
    message = {
        "id": "msg_1",
        "type": "message",
        "model": "claude-haiku-4-5",
        "content": [{"type": "text", "text": "Yes."}],
        "usage": {"input_tokens": 100_000, "output_tokens": 10_000},
    }
    record({"custom_id": "task", "result": {"type": "succeeded", "message": message}})
    assert Call.objects.get().cost_usd == Decimal("0.075")  # Half of $1 and $5.


def test_each_line_counts_once_though_batches_share_custom_ids(record):
    lines = [line(completion() | {"id": f"chatcmpl-{n}"}, n) for n in (1, 2)]
    record(*lines)
    record(*lines)
    assert Call.objects.count() == 2


def test_what_was_not_billed_is_skipped(record):
    tally = record(
        line({"error": {"message": "Bad model"}}, status=400),
        {"id": "batch_req_2", "custom_id": "b", "response": None, "error": {"code": "expired"}},
        {"custom_id": "c", "result": {"type": "expired"}},
        {"custom_id": "d", "method": "POST", "url": "/v1/chat/completions", "body": {}},
    )
    assert sorted(tally.skipped.values()) == [1, 3]
    assert not Call.objects.exists()


def test_the_providers_ids_are_kept():
    [call] = read_batch_line(line(completion()), Identities()).calls
    assert call.provider_ids == ("chatcmpl-1", "req_1")
