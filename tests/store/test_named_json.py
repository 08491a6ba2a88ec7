"""Rows keep their meaning when a stored tuple gains a field, or its fields move."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from ctxdash.formats.overflow import Overflow
from ctxdash.prompts.breakdown import Breakdown
from ctxdash.store.models import Call, Conversation
from ctxdash.store.named_json import BREAKDOWN, MEASURES, OVERFLOW


class LaterOverflow(NamedTuple):
    added: int = 7
    is_estimated: bool = False
    tokens: int | None = None
    reserved: int = 0
    limit: int | None = None


@pytest.mark.parametrize(
    "stored", [[100, 120, 0, True], {"limit": 100, "tokens": 120, "is_estimated": True}]
)
def test_adding_and_moving_fields_shifts_no_stored_value(stored):
    later = replace(OVERFLOW, kind=LaterOverflow)
    assert later.load(stored) == LaterOverflow(limit=100, tokens=120, is_estimated=True)


def test_values_at_their_defaults_are_left_out():
    call = Call()
    call.breakdown = Breakdown(system=5, new=9)
    assert call.estimates == {"system": 5, "new": 9}
    assert call.breakdown == Breakdown(system=5, new=9)


def test_an_overflow_with_no_numbers_is_still_an_overflow():
    call = Call()
    assert call.overflow is None
    call.overflow = Overflow()
    assert call.overflow == Overflow()


def test_the_first_releases_lists_are_read():
    assert Call(estimates=[]).breakdown == Breakdown()
    assert Call(estimates=[1, 2, 3, 4, 5, 6, 7, 8, 9]).breakdown == Breakdown(
        system=1,
        tools=2,
        summary=3,
        history=4,
        tool_results=5,
        retrieved=6,
        new=7,
        resent=8,
        fresh=9,
    )
    measures = Conversation(measures=list(range(24))).measured
    assert (measures.turns, measures.cost, measures.full_price) == (1, 12, 23)


@pytest.mark.parametrize(
    ("column", "other_than_zero"),
    [
        (BREAKDOWN, {}),
        (OVERFLOW, {"limit": None, "tokens": None}),
        (MEASURES, {"conversations": 1}),
    ],
)
def test_the_names_and_defaults_that_rows_rely_on_stay(column, other_than_zero):
    defaults = column.kind()._asdict()
    for name in column.list_order:
        assert defaults[name] == other_than_zero.get(name, 0)
