from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from ctxdash.lib.numbers import money, percent
from ctxdash.providers.catalog import HALF_PRICE_BATCHES, Listing, find_listing, provider_at
from ctxdash.providers.modifiers import Extras, Terms
from ctxdash.providers.pricing import Rates, Tariff
from ctxdash.providers.usage import Usage

AT = datetime(2026, 3, 1, 12, tzinfo=UTC)


def cost(model, usage, at=AT, provider="", tier=""):
    return find_listing(model, provider).tariff(at, Terms(tier)).cost(usage)


def test_the_worked_example():
    tariff = Tariff(Rates.of(Decimal("0.3835"), Decimal("1.5339")))
    full, window, summary = (tariff.cost(Usage(tokens, 120)) for tokens in (3690, 596, 531))
    assert [money(full), money(window), money(summary)] == ["$0.001599", "$0.000413", "$0.000388"]
    assert [percent(c / full - 1, signed=True) for c in (window, summary)] == ["-74%", "-76%"]


@pytest.mark.parametrize("size", [10_000, 300_000])
def test_our_arithmetic_agrees_with_genai_prices_on_every_model(size):
    ours = Usage(
        size, 700, cache_read_tokens=4000, cache_write_tokens=3000, cache_write_1h_tokens=1000
    )
    theirs = genai_prices.Usage(
        input_tokens=size,
        output_tokens=700,
        cache_read_tokens=4000,
        cache_write_tokens=3000,
        cache_write_1h_tokens=1000,
    )
    compared = 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            if tariff := Listing(provider.id, model).tariff(AT):
                expected = model.get_prices(AT).calc_price(theirs)["total_price"]
                assert tariff.cost(ours) == pytest.approx(expected), model.id
                compared += 1
    assert compared > 1000


@pytest.mark.parametrize("size", [10_000, 300_000])
@pytest.mark.parametrize(
    ("terms", "context"),
    [
        (Terms(), {}),
        (Terms("flex"), {"service_tier": "flex"}),
        (Terms("priority"), {"service_tier": "priority"}),
        (Terms("batch"), {"processing": "batch"}),
        (Terms(speed="fast"), {"speed": "fast"}),
    ],
)
def test_terms_and_extras_agree_with_genai_prices_on_every_model(size, terms, context):
    at = datetime(2026, 12, 20, 12, tzinfo=UTC)
    usage = Usage(size, 700, cache_read_tokens=4000, reasoning_tokens=200)
    tokens = {"input_audio": 900, "cache_audio_read": 300, "output_audio": 100, "output_image": 50}
    searches = {"web_searches": 3, "storage_searches": 2}
    extras = Extras(**tokens, **searches)
    theirs = genai_prices.Usage(
        input_tokens=size,
        output_tokens=700,
        cache_read_tokens=4000,
        output_reasoning_tokens=200,
        **{f"{name}_tokens": count for name, count in tokens.items()},
        **searches,
    )
    compared = 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            is_listed = any(each.when == context for each in model.price_variants or ())
            if (
                terms.service_tier == "batch"
                and provider.id in HALF_PRICE_BATCHES
                and not is_listed
            ):
                continue
            if tariff := Listing(provider.id, model).tariff(at, terms):
                expected = model.get_prices(at, context).calc_price(theirs)["total_price"]
                ours = tariff.cost(usage) + tariff.cost_of_extras(usage, extras)
                assert ours == pytest.approx(expected), model.id
                compared += 1
    assert compared > 1000


def test_a_regional_endpoint_of_bedrock_costs_a_tenth_more():
    model = "anthropic.claude-haiku-4-5-20251001-v1:0"
    assert cost(f"global.{model}", Usage(100_000)) == Decimal("0.1")
    assert cost(f"bedrock/us.{model}", Usage(100_000)) == Decimal("0.11")


def test_the_price_is_that_of_the_calls_date():
    million = Usage(1_000_000)
    assert cost("o3", million, datetime(2025, 6, 1, tzinfo=UTC)) == 10
    assert cost("o3", million, datetime(2025, 7, 1, tzinfo=UTC)) == 2


def test_a_long_context_tier_covers_the_whole_call():
    at = datetime(2025, 11, 1, tzinfo=UTC)
    assert cost("claude-sonnet-4-5", Usage(200_000, 1000), at) == Decimal("0.615")
    assert cost("claude-sonnet-4-5", Usage(200_001, 1000), at) == Decimal("1.222506")


def test_a_service_tier_changes_the_price():
    now = datetime(2026, 12, 1, tzinfo=UTC)
    assert cost("gpt-5", Usage(1000), now, tier="flex") * 2 == cost("gpt-5", Usage(1000), now)


@pytest.mark.parametrize(
    ("model", "provider", "expected"),
    [
        ("GPT-4o-2024-08-06", "", "openai/gpt-4o"),
        ("openai/gpt-4o", "", "openai/gpt-4o"),
        ("google/gemini-3-pro-preview", "openrouter", "google/gemini-3-pro-preview"),
        ("gpt-4o", "my-proxy", "openai/gpt-4o"),
    ],
)
def test_models_are_found_under_their_usual_names(model, provider, expected):
    assert find_listing(model, provider).name == expected


def test_an_unknown_model_has_no_price():
    assert find_listing("shop-bot") is None
    assert find_listing("deepseek-r1:8b") is find_listing("deepseek-r1", "ollama") is None
    assert money(None) == "unpriced"


def test_the_input_limit_is_not_the_context_window():
    assert find_listing("gpt-5").input_limit == 272_000
    assert find_listing("gpt-5.6-sol").input_limit == 922_000
    assert find_listing("gpt-5.6").input_limit == 922_000
    assert find_listing("gpt-4o").input_limit == 128_000


def test_the_provider_is_read_from_the_url():
    assert provider_at("https://openrouter.ai/api/v1/chat/completions") == "openrouter"
    assert provider_at("http://localhost:11434/v1") == ""
