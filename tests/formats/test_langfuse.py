import json
from decimal import Decimal

import pytest

from ctxdash.store.models import Call, Message
from tests.builders import calls_tool, user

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


def test_the_export_in_snake_case_is_read(record):
    row = {
        "id": "o",
        "trace_id": "t",
        "type": "GENERATION",
        "start_time": "2026-03-01 12:00:00.000000",
        "provided_model_name": "own",
        "usage_details": {"input": "10", "input_cached_tokens": "30", "output": "2"},
        "cost_details": {"total": 0.5},
        "input": json.dumps([user("Hi")]),
        "user_id": "u",
        "session_id": "s",
        "environment": "prod",
    }
    record(
        row,
        row | {"id": "beside", "type": "SPAN", "usage_details": {}},
        row | {"id": "p", "parent_observation_id": "o"},
    )
    call = Call.objects.get()
    assert (call.input_tokens, call.cache_read_tokens, call.cost_usd) == (40, 30, Decimal("0.5"))
    assert (call.user, call.conversation.name, call.tags) == ("u", "s", ["environment:prod"])


TOOL_CALLS = calls_tool("c1", name="get_weather")["tool_calls"]


@pytest.mark.parametrize(
    "step",
    [
        [calls_tool("c1", name="get_weather"), {"role": "get_weather", "content": "Sunny"}],
        [{"role": "tool", "content": json.dumps(TOOL_CALLS)}, {"role": "tool", "content": "Sunny"}],
        [{"type": "ai", "tool_calls": TOOL_CALLS}, {"type": "tool", "content": "Sunny"}],
    ],
    ids=["langgraph-js", "koog", "langchain-dump"],
)
def test_a_frameworks_own_way_with_tools_loses_no_request(record, step):
    record(generation("g", {"input": 30, "output": 2}, input=[user("Hi"), *step]))
    kinds = list(Message.objects.order_by("position").values_list("kind", flat=True))
    assert kinds == ["user", "assistant", "tool", "assistant"]


def test_an_empty_end_marker_is_no_call_and_a_missing_count_is_not_zero(record):
    record(
        generation("start", {"input": 30, "total": 30}),
        generation("end", {}, input=None, output=None),
    )
    assert Call.objects.values_list("input_tokens", "usage_source").get() == (30, "partial")


def test_each_real_trace_adds_up_to_its_innermost_generations(record, real_logs):
    paths = [*real_logs.glob("exports/langfuse/*"), *real_logs.glob("cases/langfuse_*.json")]
    assert len(paths) == 14
    for path in paths:
        trace = json.loads(path.read_text())
        billed = [
            each
            for each in trace["observations"]
            if each["type"] == "GENERATION" and each["usageDetails"]
        ]
        parents = {each["parentObservationId"] for each in billed}
        usages = {each["id"]: each["usageDetails"] for each in billed if each["id"] not in parents}
        counts = record(trace)
        calls = Call.objects.filter(external_id__in=usages)
        assert counts.added == len(usages), path.name
        assert {
            call.external_id: (call.input_tokens, call.input_tokens + call.output_tokens)
            for call in calls
        } == {name: (usage["input"], usage["total"]) for name, usage in usages.items()}


def test_a_call_that_langfuse_took_for_a_plain_span_is_counted(record):
    attributes = {"model": "gpt-4o", "input_tokens": "30", "output_tokens": "2"}
    record(generation("s", {}, type="SPAN", metadata={"attributes": attributes}))
    assert Call.objects.values_list("input_tokens", "output_tokens").get() == (30, 2)


@pytest.mark.parametrize("kind", ["generation", "AGENT"])
def test_an_observation_of_any_type_is_counted_if_it_alone_has_usage(record, kind):
    assert record(generation("g", {"input": 30, "output": 2}, type=kind)).added == 1


MAIN = {"input": 400, "output": 100}
MOSTLY_READ = {"input": 100, "output": 100, "input_cache_read": 600}
SUM = {"total": 1100}


@pytest.mark.parametrize(
    ("usage", "written", "reasoning"),
    [
        (MAIN | SUM | {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}, 300, 0),
        (MAIN | SUM | {"input_cache_read": 600, "output_reasoning": 40}, 0, 40),
        (MAIN | {"input_cached_tokens": 600, "cache_read_input_tokens": 600}, 0, 0),
        (MOSTLY_READ | {"input_cache_creation_5m": 100, "input_cache_creation_1h": 200}, 300, 0),
        (MOSTLY_READ | {"input_cache_creation": 0, "input_ephemeral_5m_input_tokens": 300}, 300, 0),
        ({"prompt_tokens": 1000, "completion_tokens": 100, "cached_tokens": 600, "reasoning_tokens": 40}, 0, 40),
        ({"promptTokenCount": 1000, "candidatesTokenCount": 60, "thoughtsTokenCount": 40, "cachedContentTokenCount": 600}, 0, 40),
    ],
    ids=["writes within", "reasoning within", "said twice", "by lifetime", "lifetime alone", "OpenAI's", "Gemini's"],
)  # fmt: skip
def test_buckets_that_overlap_or_go_by_a_providers_names(record, usage, written, reasoning):
    counts = record(generation("g", usage))
    stored = Call.objects.get().usage
    assert (stored.input_tokens, stored.cache_read_tokens, stored.output_tokens) == (1000, 600, 100)
    assert (stored.cache_write_tokens, stored.reasoning_tokens) == (written, reasoning)
    assert not counts.unread_usage


@pytest.mark.parametrize(("given", "answered"), [(0, 0), (400, 60), (1000, 100)])
def test_langchains_buckets_for_a_service_tier(record, given, answered):
    usage = {
        "input": given,
        "input_priority": 400,
        "input_priority_cache_read": 600,
        "output": answered,
        "output_priority": 60,
        "output_priority_reasoning": 40,
    }
    counts = record(generation("g", usage | SUM, model="gpt-5"))
    assert Call.objects.get().cost_usd * 10**6 == 400 * 2.5 + 600 * 0.25 + 100 * 20
    assert not counts.unread_usage


def test_the_tier_in_a_generations_parameters_is_priced(record):
    record(generation("g", MAIN, model="gpt-5", modelParameters={"service_tier": "flex"}))
    assert Call.objects.get().cost_usd == Decimal("0.00075")


def test_audio_buckets_are_priced_as_audio(record):
    usage = {"input": 0, "input_audio_tokens": 1000, "output": 0, "output_audio_tokens": 100}
    record(generation("g", usage, model="gpt-audio"))
    assert Call.objects.get().cost_usd == Decimal("0.0384")
