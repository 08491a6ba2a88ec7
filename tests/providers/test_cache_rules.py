import pytest

from ctxdash.providers.cache_rules import find_cache_rules


@pytest.mark.parametrize(
    ("model", "kind", "minimum", "field"),
    [
        ("claude-haiku-4-5-20251001", "marks", 4096, "cache_control"),
        ("anthropic/claude-opus-4.6", "marks", 4096, "cache_control"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "marks", 1024, "cache_control"),
        ("claude-opus-4-7", "marks", 2048, "cache_control"),
        ("claude-3-5-haiku-latest", "marks", 2048, "cache_control"),
        ("claude-3-7-sonnet-latest", "marks", 1024, "cache_control"),
        ("claude-opus-4-20250514", "marks", 1024, "cache_control"),
        ("claude-opus-5", "marks", 512, "cache_control"),
        ("claude-opus-5-20260801", "marks", 512, "cache_control"),
        ("gpt-5.6-sol", "marks", 1024, "prompt_cache_breakpoint"),
        ("openai/gpt-6.1-terra", "marks", 1024, "prompt_cache_breakpoint"),
        ("gpt-5.5", "prefix", 1024, ""),
        ("gpt-5-2025-08-07", "prefix", 1024, ""),
        ("gpt-4.1-mini", "prefix", 1024, ""),
        ("GPT-4o", "prefix", 1024, ""),
        ("o3-mini", "prefix", 1024, ""),
        ("google/gemini-3-pro-preview", "prefix", 4096, ""),
        ("deepseek-chat", "prefix", 64, ""),
    ],
)
def test_a_model_has_its_vendors_rules_under_any_spelling(model, kind, minimum, field):
    rules = find_cache_rules(model)
    assert (rules.kind, rules.minimum, rules.mark_field) == (kind, minimum, field)


@pytest.mark.parametrize("model", ["gpt-4-turbo", "gpt-4-1106-preview", "gpt-3.5-turbo"])
def test_older_models_have_no_cache(model):
    assert find_cache_rules(model).kind == "none"


@pytest.mark.parametrize("model", ["", "shop-bot", "gpt-oss-120b", "llama3.1:8b", "solo1"])
def test_no_rules_are_guessed_from_a_name(model):
    assert find_cache_rules(model) is None


def test_a_minimum_that_is_not_documented_is_a_range():
    rules = find_cache_rules("claude-opus-5-5")
    assert (rules.minimum, rules.highest_minimum) == (1024, 4096)
