import random

import pytest

from ctxdash.savings.dollars import dollars_saved
from ctxdash.savings.intervals import Change, relative_change, side_ratio


def test_dollars_are_against_what_would_have_been_spent():
    assert dollars_saved(60, Change(-0.4, low=-0.5, high=0.2)) == pytest.approx((40, -10, 60))


def test_even_traffic_gets_the_textbook_interval():
    dice = random.Random(1)

    def side():
        weights = [dice.uniform(99, 101) for _ in range(200)]
        return side_ratio([(weight * dice.gauss(1, 0.1), weight) for weight in weights])

    change = relative_change(side(), side())
    assert change.high - change.low == pytest.approx(2 * 1.96 * 0.1 * (2 / 200) ** 0.5, rel=0.15)


def test_the_interval_reaches_toward_the_longer_conversations_that_were_missed():
    whole = side_ratio([(size, size) for size in range(1, 31)])
    trimmed = side_ratio([(min(size, 10), size) for size in range(1, 31)])
    change = relative_change(whole, trimmed)
    ratio, low, high = (1 + each for each in change)
    assert ratio / low > 1.005 * high / ratio  # Chance alone makes the two equal.


def test_conversations_with_nothing_on_top_are_no_obstacle():
    side = side_ratio([(0, 5)] * 19 + [(3, 9)])
    change = relative_change(side, side)
    assert change.low < change.value == 0 < change.high
