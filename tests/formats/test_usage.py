from decimal import Decimal

import pytest

from ctxdash.formats.provider_usage import read_usage
from ctxdash.providers.usage import Usage
from tests.builders import claude_usage, usage


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (usage(900, 50, cached=512), Usage(900, 50, 512)),
        (usage("900", 50.0), Usage(900, 50)),
        (usage(90, 50, completion_tokens_details={"reasoning_tokens": 30}, total_tokens=140), Usage(90, 50, reasoning_tokens=30)),
        (usage(90, 50, completion_tokens_details={"reasoning_tokens": 30}, total_tokens=170), Usage(90, 80, reasoning_tokens=30)),
        (usage(90, 50, total_tokens=170), Usage(90, 80, reasoning_tokens=30)),
        (usage(90, 50, cached=600, total_tokens=740), Usage(690, 50, 600)),
        (usage(300, 5, cached=64, prompt_cache_hit_tokens=64), Usage(300, 5, 64)),
        (usage(300, 5, prompt_cache_hit_tokens=64), Usage(300, 5, 64)),
        (usage(300, 5, cache_read_input_tokens=200, cache_creation_input_tokens=90), Usage(300, 5, 200, 90)),
        (claude_usage(7, 3000, 400, 60), Usage(3407, 60, 3000, 400)),
        (claude_usage(0, 3000, 0, 60), Usage(3000, 60, 3000)),
        (claude_usage(7, 0, 400, 6) | {"cache_creation": {"ephemeral_1h_input_tokens": 100}}, Usage(407, 6, 0, 400, 100)),
        ({"input_tokens": 900, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 800}}, Usage(900, 9, 800)),
        ({"promptTokenCount": 900, "cachedContentTokenCount": 800, "thoughtsTokenCount": 70}, Usage(900, 70, 800, reasoning_tokens=70)),
        ({"inputTokens": 9, "outputTokens": 8, "cacheReadInputTokens": 700, "cacheWriteInputTokens": 60}, Usage(769, 8, 700, 60)),
    ],
)  # fmt: skip
def test_every_form_gives_inclusive_counts(raw, expected):
    assert read_usage(raw).usage == expected


@pytest.mark.parametrize(
    "raw", [None, {}, usage(0, 0), {"total_tokens": 9}, {"prompt_tokens": None}]
)
def test_empty_usage_is_no_usage(raw):
    assert read_usage(raw) is None


@pytest.mark.parametrize("count", [-1, 1.5, "many", True, 10**30, [1], "NaN"])
def test_a_count_that_is_no_count_is_refused_by_name(count):
    with pytest.raises(ValueError, match="prompt_tokens"):
        read_usage(usage(count))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, None),
        ({"cost": 0}, Decimal(0)),
        ({"cost": 0.002, "cost_details": {"upstream_inference_cost": 0.002}}, Decimal("0.002")),
        ({"cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.002}}, Decimal("0.0021")),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": {"total_cost": 0.006}}, Decimal("0.006")),
    ],
)  # fmt: skip
def test_the_reported_cost(fields, expected):
    assert read_usage(usage(10, **fields)).cost == expected


def test_contradictions_are_kept_and_named():
    reported = read_usage(usage(90, 20, completion_tokens_details={"reasoning_tokens": 70})).usage
    assert (reported.output_tokens, reported.reasoning_tokens) == (20, 70)
    assert "reasoning" in reported.contradiction
