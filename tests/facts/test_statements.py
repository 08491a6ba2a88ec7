"""Which sentences are facts, as seen in the pinned notes."""

import pytest

from tests.builders import assistant, user
from tests.pinned_notes import notes_after


@pytest.mark.parametrize(
    "sentence",
    [
        "Our account is AC-7731 and the terms are net 45.",
        "The deposit came to $1,250.",
        "We fly out on March 3rd.",
        "I'm allergic to shellfish.",
        "Peanuts send my son to hospital.",
        "Please answer in French from now on.",
        "My name is Ottoline.",
        "call me bo",
        "I don't eat pork.",
        "Never phone me at work.",
        "I'd rather have an aisle seat.",
        "The premium plan is off the table.",
        "We still need to send the invoice.",
        "I'm left-handed.",
        "Leave the production database alone.",
        "There will be six of us.",
        "Scratch that, I eat fish now.",
        "生产库别动。",
        "我的订单号是A88231。",
        "我对海鲜过敏。",
        "以后都用繁体中文回答。",
        "我叫司徒岚。",
        "不要给我推荐靠窗的座位。",
        "预算最多八百元。",
        "发票还没开，回头提醒我。",
    ],
)
def test_what_a_user_states_is_pinned_with_its_sentence(sentence):
    assert f"user: {sentence}\n" in notes_after(f"Good to know. {sentence}")


@pytest.mark.parametrize(
    "sentence", ["Thanks, that helps a lot!", "What do you think?", "好的，谢谢。"]
)
def test_small_talk_is_not_pinned(sentence):
    assert sentence not in notes_after(sentence)


def test_a_bare_answer_is_pinned_with_its_question():
    asked = [user("I want a refund"), assistant("Sorry to hear. What is the order number?")]
    assert "asked “What is the order number?”: 48213" in notes_after(asked, "48213")


@pytest.mark.parametrize("sentence", ["Zoë plays cello.", "Deploys freeze — no exceptions."])
def test_a_short_statement_is_pinned_whatever_its_letters(sentence):
    assert sentence in notes_after(sentence)


def test_an_admins_pattern_pins_more():
    assert "teal" not in notes_after("Is it teal?")
    assert "user: Is it teal?" in notes_after("Is it teal?", patterns=["teal|mauve"])


@pytest.mark.parametrize(
    ("offer", "answer"),
    [
        ("I will refund $89.99 to card 4421.", "Hold off on that for now."),
        ("Shall I cancel order ORD-77120?", "Nope, hang on to it."),
        ("I suggest the Grand Plaza at $320 a night.", "No, too pricey."),
        ("1. Flight BA117 at $640\n2. Flight VS003 at $590", "The second one."),
        ("推荐北京饭店，每晚1200元。", "太贵了，换一家。"),
    ],
)
def test_an_offer_is_never_pinned_without_its_answer(offer, answer):
    notes = notes_after([user("Well?"), assistant(offer)], answer)
    assert notes.index(offer.splitlines()[-1]) < notes.index(answer)


@pytest.mark.parametrize(
    "sentence",
    ["Coriander tastes like soap to me.", "The loft never got painted.", "阁楼的墙一直没刷。"],
)
def test_a_plain_statement_needs_no_cue(sentence):
    assert sentence in notes_after(sentence)
