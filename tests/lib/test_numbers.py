from decimal import Decimal

import pytest

from ctxdash.lib.numbers import money, percent, percent_down, points


def test_small_amounts_and_shares_never_round_to_nothing():
    assert money(Decimal("0.00000012")) == "$0.00000012"
    assert money(Decimal("1234.5")) == "$1,234.50"
    assert [percent(s) for s in (0, 0.0001, 0.004, 0.996, 0.9999, 1)] == [
        "0%", "<0.1%", "0.4%", "99.6%", ">99.9%", "100%",
    ]  # fmt: skip


def test_a_small_change_shows_which_side_of_zero_it_is_on():
    assert [percent(s, signed=True) for s in (-0.0003, 0.00002, -0.004, 0, -1e-13)] == [
        "-0.03%", "+0.002%", "-0.4%", "0%", "0%",
    ]  # fmt: skip
    assert [points(s) for s in (-0.0003, 0.125, 0, -1e-13)] == [
        "-0.03 pt", "+12.5 pt", "0.0 pt", "0.0 pt",
    ]  # fmt: skip


@pytest.mark.parametrize(("share", "shown"), [(0.9896, "98.9%"), (0.99, "99%"), (1, "100%")])
def test_recall_is_never_rounded_up_to_the_floor(share, shown):
    assert percent_down(share) == shown
