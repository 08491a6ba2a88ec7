"""A slice of `benchmarks/forecast.py`: each kind of cache, each strategy, `cache` off and on."""

import pytest

from tests.forecast.harness import Scenario, comparing


def case(model, shape, marks, *policies, conversations=1):
    scenario = Scenario(model, shape, marks, conversations=conversations)
    return pytest.param(scenario, policies, id=f"{model} {shape} {marks}")


@pytest.mark.parametrize(
    ("scenario", "policies"),
    [
        case("gpt-4o", "rag", "none", ("selective", "off")),
        case("gpt-4.1", "chat", "none", ("summary", "off")),
        case("deepseek-chat", "rag-stripped", "none", ("window", "off")),
        case("claude-haiku-4-5", "chat-long-system", "top-level", ("layered", "off")),
        case("claude-sonnet-4-5", "tools", "system", ("full", "auto"), ("budget", "5m")),
        case("claude-sonnet-4-5", "tools", "top-level", ("agent", "off"), ("agent", "auto")),
        case("claude-sonnet-4-5", "rag", "system+last", ("layered", "1h"), conversations=2),
        case("gpt-5.6-sol", "chat-long-system", "none", ("window", "off"), ("summary", "auto")),
    ],
)
def test_the_forecast_is_within_five_points_of_the_bill(transactional_db, scenario, policies):
    with comparing() as compare:
        comparison = compare(scenario)
        results = [comparison.result(strategy, cache) for strategy, cache in policies]
    assert [str(result) for result in results if not result.holds] == []
