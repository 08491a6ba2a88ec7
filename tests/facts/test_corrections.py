"""What takes an earlier value back, as seen in the pinned notes."""

import pytest

from tests.builders import assistant, user
from tests.pinned_notes import FILLER, notes_after


@pytest.mark.parametrize(
    ("first", "correction", "old", "new"),
    [
        (
            "My order number is 48213.",
            "Sorry, I gave you the wrong one. It's 48231.",
            "48213",
            "48231",
        ),
        ("The budget is $500.", "Actually the budget is now $1,200.", "$500", "$1,200"),
        (
            "Book the meeting for Tuesday.",
            "Please move the meeting to Friday.",
            "Tuesday",
            "Friday",
        ),
        (
            "The meeting is on Tuesday.",
            "Move the meeting from Tuesday to Friday.",
            "is on Tuesday",
            "Friday",
        ),
        ("Ship it to Leeds.", "Actually, ship it to York instead.", "Leeds", "York"),
        ("我的订单号是A88231。", "刚才说错了，订单号是A88321。", "A88231", "A88321"),
        ("会议定在周三。", "会议改到周五了。", "周三", "周五"),
    ],
)
def test_a_corrected_value_replaces_the_old_one(first, correction, old, new):
    echoed = [user(first), assistant(f"I have noted {old} for you.")]
    confirmed = [user(correction), assistant(f"Changed from {old} to {new}.")]
    notes = notes_after(echoed, FILLER, confirmed)
    assert new in notes
    assert old not in notes


@pytest.mark.parametrize(
    "said",
    [
        ["My order is A-55123.", "Correction: the order isn't A-55123, it's A-55132."],
        ["The meeting is on Tuesday.", "Actually the meeting changed, it's Friday."],
        ["The boiler's leaking."],
    ],
)
def test_a_phones_apostrophe_reads_as_a_keyboards(said):
    curly = notes_after(*(each.replace("'", "’") for each in said))
    assert curly.replace("’", "'") == notes_after(*said)


def test_a_correction_spares_the_rest_of_its_sentence():
    notes = notes_after(
        "My account is AC-7731 and we pay net 45.", "My account is AC-7713, not AC-7731."
    )
    assert "user: My account is [corrected] and we pay net 45." in notes


@pytest.mark.parametrize(
    "later",
    [
        "Actually I also have order 99120.",
        "My order number is 99120.",
        "Actually, the postcode is 99120.",
        "另外还有一个订单，其实是99120。",
    ],
)
def test_a_second_value_is_no_correction(later):
    notes = notes_after("My order number is 48213.", later)
    assert "48213" in notes
    assert "99120" in notes


def test_a_user_can_go_back_to_a_value():
    notes = notes_after(
        "The code is 4821.", "Correction: the code is 4812.", "My mistake, the code is 4821."
    )
    assert ("4821" in notes, "4812" in notes) == (True, False)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("I was charged $250.", "That's wrong, it should be $200."),
        ("My order is ORD-48213.", "You sent the wrong item, it's ORD-55102 that has the lamp."),
        ("The invoice says $900.", "But the quote was $700, not $900."),
        ("My flight is on March 3.", "The wedding is March 5, not March 3."),
        ("I paid with card 4421.", "Refund to card 9930, not 4421."),
        ("Server A listens on port 8080.", "Server B should use 9090 instead of 8080."),
        ("我付了500元。", "退款应该是300元，不是500元。"),
        ("我的航班是3月3日。", "婚礼是3月5日，不是3月3日。"),
    ],
)
def test_a_complaint_or_a_contrast_takes_nothing_back(first, later):
    assert f"user: {first}" in notes_after(first, later)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Please cancel reservation XK4P92.", "Next, I want to change reservation ZF7Q31."),
        ("My order 55501 arrived damaged.", "Can you update me on order 55502?"),
        ("I paid $450 for the flight.", "I can't make it, so I lose the $200 deposit."),
        ("The delivery is on Tuesday.", "I can't make it on Friday."),
        ("订单88231要退款。", "我想调整订单99417。"),
    ],
)
def test_asking_to_change_something_else_corrects_nothing(first, second):
    assert first in notes_after(first, second)
