"""A slice of `benchmarks/savings_coverage.py`, whose truth is each conversation billed both ways."""

import pytest

from ctxdash.savings.comparison import SavingsComparison
from tests.savings.simulation import SHAPES, ingest_twins, measure_coverage, true_change


@pytest.mark.parametrize("shape", ["heavy tail, 1.4x", "cached RAG, 1.2x + 400", "marks only"])
def test_intervals_hold_the_true_saving(project, shape):
    pool = ingest_twins(project, SHAPES[shape], count=40, seed=3)
    for control, treated in ((60, 60), (20, 120), (120, 20)):
        coverage = measure_coverage(pool, control=control, treated=treated, trials=200)
        assert min(coverage.of_dollars, coverage.of_traffic) >= 0.93, (control, treated)
    large = measure_coverage(pool, control=500, treated=500, trials=30)
    assert abs(large.bias) < 0.015
    assert large.width < 0.25


@pytest.mark.parametrize(("has_holdout", "tolerance"), [(True, 0.002), (False, 0.015)])
def test_a_provider_that_counts_more_tokens_does_not_shrink_the_saving(
    project, has_holdout, tolerance
):
    pool = ingest_twins(project, SHAPES["short window, 1.4x"], count=20, seed=3)
    comparison = SavingsComparison(
        control=[each.whole for each in pool],
        treated=[each.trimmed for each in pool],
        is_randomised=has_holdout,
    )
    assert comparison.result("cost_a_turn").change.value == pytest.approx(true_change(pool))
    assert comparison.cost_change is comparison.result("alike_cost").change
    assert comparison.cost_change.value == pytest.approx(true_change(pool), abs=tolerance)


def test_longer_replies_count_against_the_saving(project):
    pool = ingest_twins(project, SHAPES["replies 15% longer"], count=40, seed=3)
    comparison = SavingsComparison([each.whole for each in pool], [each.trimmed for each in pool])
    assert comparison.result("alike_cost").change.value < true_change(pool) - 0.05
    assert comparison.cost_change.value == pytest.approx(true_change(pool))
