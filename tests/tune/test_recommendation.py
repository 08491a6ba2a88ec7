import pytest

from ctxdash.replay import Report
from ctxdash.replay.figures import Bill, CostRange
from ctxdash.trim import Policy
from ctxdash.tune.recommendation import Recommendation


def forecast(strategy, cost, between=None, cache="off"):
    """A policy's figures, against a baseline of $100."""

    def bill(dollars):
        return Bill(input_tokens=1000, cache_read_tokens=0, cost_usd=dollars)

    changes = {
        "before": bill(100),
        "after": bill(cost),
        "calls": 10,
        "trimmed_calls": 0 if strategy == "full" else 10,
    }
    if between:
        low, high = between
        changes["cost_range"] = CostRange(low_usd=low, high_usd=high, doubts=["unknown_pauses"])
    return Report(Policy(strategy, cache=cache)).figures().model_copy(update=changes)


def choose(*forecasts):
    return Recommendation([forecast("full", 100), *forecasts])


@pytest.mark.parametrize(("strategy", "cache"), [("full", "auto"), ("layered", "off")])
def test_a_policy_that_may_save_nothing_is_not_recommended(strategy, cache):
    advice = choose(forecast(strategy, 40, between=(30, 105), cache=cache))
    assert advice.best is advice.lossless is advice.full


def test_a_sure_saving_wins_over_a_larger_one_that_may_be_smaller():
    sure = forecast("layered", 70)
    advice = choose(forecast("summary", 40, between=(40, 80)), sure)
    assert advice.best is sure
    assert advice.frontier == [sure]


def test_trimming_must_beat_caching_at_its_own_dear_end():
    caching = forecast("full", 50, cache="auto")
    advice = choose(caching, forecast("layered", 30, between=(30, 55)))
    assert advice.best is caching
    assert advice.follow_up.startswith("No trimming tried adds to that")


def test_the_headline_gives_both_ends_of_a_range():
    advice = choose(forecast("full", 40, between=(40, 61), cache="5m"), forecast("layered", 30))
    assert "cuts the bill by 39% to 60% and drops nothing" in advice.headline
    assert "saves another 10% or so" in advice.follow_up


@pytest.mark.parametrize(
    ("marked", "setting"),
    [
        (forecast("layered", 49.5, cache="5m"), "off"),
        (forecast("layered", 40, between=(40, 52), cache="5m"), "off"),
        (forecast("layered", 45, cache="5m"), "5m"),
    ],
)
def test_a_cache_setting_is_turned_on_only_where_it_surely_pays(marked, setting):
    assert choose(forecast("layered", 50), marked).best.policy.cache == setting
