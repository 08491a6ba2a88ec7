import pytest

from ctxdash.rehearsal.agreement import Verdict
from ctxdash.replay import Report
from ctxdash.replay.figures import Bill, CostRange, Rereads
from ctxdash.trim import Policy
from ctxdash.tune.recommendation import Recommendation
from ctxdash.tune.standards import Floors, Standards


def forecast(strategy, cost, between=None, cache="off", **more):
    """A policy's figures, against a baseline of $100."""

    def bill(dollars):
        return Bill(input_tokens=1000, cache_read_tokens=0, cost_usd=dollars)

    changes = {
        "before": bill(100),
        "after": bill(cost),
        "calls": 10,
        "trimmed_calls": 0 if strategy == "full" else 10,
        **more,
    }
    if between:
        low, high = between
        changes["cost_range"] = CostRange(low_usd=low, high_usd=high, doubts=["unknown_pauses"])
    return Report(Policy(strategy, cache=cache)).figures().model_copy(update=changes)


def choose(*forecasts, **standards):
    return Recommendation([forecast("full", 100), *forecasts], Standards(**standards))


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


def keeping(lines, facts=1000):
    return {"copied_needed": 1000, "copied_kept": lines, "facts_needed": 1000, "facts_kept": facts}


def test_both_floors_must_be_kept():
    few_lines = forecast("window", 40, **keeping(lines=949))
    few_facts = forecast("summary", 50, **keeping(lines=1000, facts=989))
    both = forecast("layered", 60, **keeping(lines=950, facts=990))
    assert choose(few_lines, few_facts, both).best is both
    assert choose(few_lines, few_facts, both, floors=Floors(copied=0.9)).best is few_lines


def test_a_saving_that_re_reads_would_undo_is_not_recommended():
    advice = choose(forecast("layered", 80, rereads=Rereads(calls=4, cost_usd=19.5)))
    assert advice.best is advice.full


def test_policies_are_ranked_and_worded_after_re_reads():
    seeming = forecast("summary", 60, rereads=Rereads(calls=9, cost_usd=25))
    better = forecast("layered", 70, rereads=Rereads(calls=1, cost_usd=5))
    advice = choose(seeming, better)
    assert advice.best is better
    assert "by 30% ($30.00), or 25% after re-reads," in advice.headline


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (960, "96% of copied lines and 99.5% of reused facts"),
        (999, "99.5% of reused facts and 99.9% of copied lines"),
    ],
)
def test_the_weaker_figure_leads(lines, words):
    assert words in choose(forecast("layered", 60, **keeping(lines, facts=995))).headline


@pytest.mark.parametrize(
    ("verdict", "best", "is_offered"),
    [
        (None, "summary", True),
        (Verdict.TOO_FEW, "summary", True),
        (Verdict.WORSE, "summary", False),
        (Verdict.NO_WORSE, "layered", False),
    ],
)
def test_a_cut_that_the_logs_cannot_judge_waits_for_a_rehearsal(verdict, best, is_offered):
    deep = forecast("layered", 40, unjudged_deep_cuts=3)
    advice = choose(forecast("summary", 70), deep, verdict_of={deep.policy: verdict}.get)
    assert advice.best.policy.strategy == best
    assert ("it would save another 30%" in advice.rehearsal_remark) == is_offered


def test_a_policy_that_failed_its_rehearsal_is_never_recommended():
    advice = choose(forecast("layered", 40), verdict_of=lambda policy: Verdict.WORSE)
    assert advice.best is advice.full
