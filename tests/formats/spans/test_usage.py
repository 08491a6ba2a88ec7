"""A span's counts are read by the words in their names."""

from decimal import Decimal

import pytest

from ctxdash.store.models import Call
from tests.builders import usage
from tests.formats.spans.builders import export, span, stored_counts

CLAUDE = {"gen_ai.request.model": "claude-sonnet-4-5"}
MAIN = {"gen_ai.usage.input_tokens": 41_000, "gen_ai.usage.output_tokens": 200}


@pytest.mark.parametrize(
    ("read", "write"),
    [
        ("gen_ai.usage.cache_read_tokens", "gen_ai.usage.cache_write_tokens"),
        ("gen_ai.usage.cached_input_tokens", "gen_ai.usage.cache_creation_tokens"),
        ("gen_ai.usage.input_tokens.cached", "gen_ai.usage.input_tokens.cache_write"),
        ("gen_ai.usage.input_cached_tokens", "gen_ai.usage.details.cache_creation_input_tokens"),
        ("gen_ai.usage.prompt_tokens_details.cached_tokens", "llm.usage.cacheWriteInputTokens"),
        ("llm.token_count.cache_read", "llm.token_count.cache_write"),
        ("anthropic.usage.cache_read_input_tokens", "anthropic.cache_creation_input_tokens"),
        ("prompt_cache_hit_tokens", "cache_write_token_count"),
    ],
)
def test_any_name_for_the_cache_is_read(record, read, write):
    counts = record(export(span(1, CLAUDE | MAIN | {read: 40_000, write: 900})))
    assert stored_counts() == [(41_000, 40_000, 900, 200)]
    assert Call.objects.get().cost_usd == Decimal("0.018675")
    assert not counts.unread_usage


@pytest.mark.parametrize(
    ("model", "attributes"),
    [
        ("gpt-4o", {"prompt_tokens": 1000, "completion_tokens": 20, "cached_tokens": 300}),
        ("gpt-4o", {"input_tokens": "1000", "output_tokens": "20", "cache_read_tokens": "300"}),
        ("gpt-4o", {"tokens.in": 1000, "tokens.out": 20, "tokens.cached": 300}),
        ("gpt-4o", {"usage": {"promptTokens": 1000, "completionTokens": 20, "cachedTokens": 300}}),
        ("deepseek-chat", {"prompt_cache_miss_tokens": 700, "prompt_cache_hit_tokens": 300, "completion_tokens": 20}),
        ("claude-sonnet-4-5", {"input_tokens": 700, "output_tokens": 20, "cache_read_tokens": 300}),
        ("own", {"usage.input_tokens": 700, "usage.output_tokens": 20, "usage.cache_read_input_tokens": 300}),
        ("claude-sonnet-4-5", {"input_tokens": 1000, "output_tokens": 20, "cache_read_tokens": 300, "total_tokens": 1020}),
        ("claude-sonnet-4-5", {
            "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 20,
            "gen_ai.usage.input_token_details": "{'cache_read': 300}",
        }),
        ("gpt-4o", {"langfuse.observation.usage_details": {"input": 700, "input_cached_tokens": 300, "output": 20}}),
    ],
)  # fmt: skip
def test_input_holds_the_cache_once_whatever_its_source_does(record, model, attributes):
    counts = record(export(span(1, {"model": model, **attributes})))
    assert stored_counts() == [(1000, 300, 0, 20)]
    assert (Call.objects.get().model, dict(counts.unread_usage)) == (model, {})


def test_writes_for_an_hour_cost_more(record):
    writes = {
        "gen_ai.usage.cache_creation.input_tokens": 41_000,
        "gen_ai.usage.cache_creation.5m_input_tokens": 1000,
        "gen_ai.usage.cache_creation.1h_input_tokens": 40_000,
    }
    record(export(span(1, CLAUDE | MAIN | writes)))
    assert Call.objects.get().cost_usd * 10**6 == 1000 * Decimal("3.75") + 40_000 * 6 + 200 * 15


@pytest.mark.parametrize(
    "attributes",
    [
        {"cpu.usage.total": 93, "redis.usage.cache": 5, "input": "12"},
        {"gen_ai.request.max_tokens": 500, "max_tokens": 500, "model": "gpt-4o"},
        {"auth.token": "abc", "tokens_per_second": 40, "time_to_first_token": 3},
        {"gen_ai.aggregated_usage.input_tokens": 500, "model_name": "gpt-4o"},
        {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 500},
    ],
)
def test_other_numbers_make_no_call_and_no_alarm(record, attributes):
    counts = record(export(span(1, attributes)))
    assert (counts.added, dict(counts.unread_usage)) == (0, {})


def test_a_span_that_only_marks_an_end_is_no_call(record):
    chat = CLAUDE | {"gen_ai.operation.name": "chat"}
    record(export(span(1, chat, milliseconds=6), span(2, chat, milliseconds=900)))
    assert Call.objects.get().external_id.endswith("2")


def test_importing_again_corrects_a_span_that_an_earlier_version_misread(record):
    record(export(span(1, CLAUDE | MAIN)))
    Call.objects.update(source=None)
    counts = record(export(span(1, CLAUDE | MAIN | {"gen_ai.usage.cache_read_tokens": 40_000})))
    assert stored_counts() == [(41_000, 40_000, 0, 200)]
    assert (counts.added, counts.completed["reading"]) == (0, 1)


def test_the_cache_is_taken_from_the_response_when_the_attributes_lack_it(record):
    body = {"choices": [], "usage": usage(41_000, 200, cached=40_000)}
    record(export(span(1, MAIN | {"output.value": body})))
    assert stored_counts() == [(41_000, 40_000, 0, 200)]


def test_writes_that_are_given_only_by_lifetime_are_writes(record):
    writes = {
        "gen_ai.usage.cache_creation.ephemeral_5m_input_tokens": 100,
        "gen_ai.usage.cache_creation.ephemeral_1h_input_tokens": 200,
    }
    record(export(span(1, CLAUDE | MAIN | writes)))
    assert stored_counts() == [(41_000, 0, 300, 200)]


def test_more_thoughts_than_output_were_counted_apart(record):
    record(export(span(1, MAIN | {"gen_ai.usage.details.thoughts_tokens": 700})))
    assert Call.objects.values_list("output_tokens", "reasoning_tokens").get() == (900, 700)


def test_langchains_details_name_the_tier_and_its_cache(record):
    details = {"gen_ai.usage.input_token_details": "{'flex_cache_read': 40000, 'flex': 1000}"}
    record(export(span(1, {"model": "gpt-5"} | MAIN | details)))
    assert Call.objects.get().cost_usd * 10**6 == 1000 * 0.625 + 40_000 * 0.0625 + 200 * 5


def test_pictures_in_the_output_cost_their_own_rate(record):
    picture = {
        "model": "gemini-2.5-flash-image",
        "gen_ai.usage.details.image_candidates_tokens": 200,
    }
    record(export(span(1, MAIN | picture)))
    assert Call.objects.get().cost_usd * 10**6 == 12_300 + 200 * 30


@pytest.mark.parametrize("odd", [{"gen_ai.usage.cached_tokens": -1}, {"gen_ai.usage.cost": "n/a"}])
def test_a_detail_that_is_no_amount_loses_no_call(record, odd):
    record(export(span(1, CLAUDE | MAIN | odd)))
    assert stored_counts() == [(41_000, 0, 0, 200)]


def test_a_count_with_a_space_in_it_crashes_no_batch(record):
    bare = {"input_tokens": 700, "cache_read_tokens": 300, "total_tokens": 1020}
    record(export(span(1, CLAUDE | bare | {"gen_ai.usage.output_tokens": " 20"})))
    assert stored_counts() == [(1000, 300, 0, 20)]
