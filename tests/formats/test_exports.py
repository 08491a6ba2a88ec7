import json
from decimal import Decimal

import pytest

from ctxdash.store.models import Call, Message
from tests.builders import assistant, user

TIMES = {"startTime": "2026-03-01T12:00:00Z", "endTime": "2026-03-01T12:00:02Z"}


def generation(name, usage, **more):
    said = {"input": json.dumps([user("Hi")]), "output": "Hello"}
    return {
        "id": name,
        "traceId": "t",
        "type": "GENERATION",
        "model": "gpt-4o",
        "usageDetails": usage,
        **TIMES,
        **said,
        **more,
    }


@pytest.mark.parametrize(
    "usage",
    [
        {
            "input": 400,
            "input_cached_tokens": 600,
            "output": 30,
            "output_reasoning_tokens": 70,
            "total": 1100,
        },
        {
            "input": 1000,
            "input_cache_read": 600,
            "output": 100,
            "output_reasoning": 70,
            "total": 1100,
        },
        {
            "input": 1000,
            "prompt_details.cache_read": 600,
            "output": 100,
            "completion_details.reasoning": 70,
            "total": 1770,
        },
    ],
)
def test_langfuse_buckets_are_counted_once(record, usage):
    wrapper = generation("outer", {"input": 1, "output": 1})
    record(
        {
            "trace": {"sessionId": "s"},
            "observations": [wrapper, generation("inner", usage, parentObservationId="outer")],
        }
    )
    call = Call.objects.get()
    assert (
        call.input_tokens,
        call.cache_read_tokens,
        call.output_tokens,
        call.reasoning_tokens,
    ) == (1000, 600, 100, 70)
    assert (call.conversation.name, call.latency_ms, call.raw_usage, call.ranges) == (
        "s",
        2000,
        usage,
        [[0, 1]],
    )


def test_another_tools_cost_serves_only_where_we_have_no_price(record):
    usage = {"input": 1000, "output": 100}
    record(
        generation("a", usage, totalCost=9),
        generation("b", usage, totalCost=9, model="own"),
        generation("c", usage, totalCost=0, model="own"),
    )
    assert list(Call.objects.values_list("cost_usd", "cost_source")) == [
        (Decimal("0.0035"), "list"),
        (9, "exported"),
        (None, ""),
    ]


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


def test_sharegpt_tool_calls(record):
    said = [
        ("human", "Area?"),
        ("function_call", '{"name": "area", "arguments": {}}'),
        ("observation", "15"),
        ("gpt", "15."),
    ]
    record(
        {
            "conversations": [{"from": who, "value": text} for who, text in said],
            "tools": '[{"name": "area"}]',
        }
    )
    assert list(Message.objects.values_list("kind", flat=True)) == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert [call.toolset.sizes[0][0] for call in Call.objects.all()] == ["area", "area"]


def test_an_apps_own_summary_call_is_charged_to_its_conversation(record):
    body = {"choices": [{"message": assistant("In short")}]}
    summary = {"id": "1", "conversation_id": "c", "purpose": "summary", "response": body}
    assert record(summary, summary).duplicates == 1
    assert (Call.objects.get().purpose, Message.objects.count()) == ("summary", 0)


@pytest.mark.parametrize(
    ("more", "wanted"),
    [
        ({"thoughts_token_count": 300, "total": 420}, (100, 320)),
        (
            {"input_cache_creation": 1000, "input_ephemeral_5m_input_tokens": 1000, "total": 1120},
            (1100, 20),
        ),
    ],
)
def test_langfuse_counts_add_up_to_its_total(record, more, wanted):
    record(generation("g", {"input": 100, "output": 20, **more}))
    assert Call.objects.values_list("input_tokens", "output_tokens").get() == wanted


def test_a_background_response_is_billed_once(record):
    queued = {"object": "response", "id": "resp_1", "status": "queued", "output": []}
    done = queued | {"status": "completed", "usage": {"input_tokens": 50, "output_tokens": 5}}
    for response in (queued, done, queued):
        record({"request": {"model": "gpt-4o", "input": "Hi"}, "response": response})
    assert Call.objects.values_list("input_tokens", "status").get() == (50, "ok")
