import json
from decimal import Decimal

import pytest

from ctxdash.store.models import Call
from tests.builders import user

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
