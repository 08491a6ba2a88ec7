"""What `layered` still knows, thirty turns later, with no model."""

import json

import pytest

from ctxdash.trim import Policy, trim
from tests.builders import assistant, calls_tool, result, system, user

FILLER = [user("Tell me more about how that works?"), assistant("It depends on the details. " * 9)]


def notes_after(*said, patterns=()):
    """The pins alone: the summary has no room, so it can't stand in for them."""
    messages = [system(), user("Hello"), assistant("Hi")]
    for each in said:
        messages += [user(each), assistant("Noted.")] if isinstance(each, str) else each
    policy = Policy("layered", 2, 4, summary_max_tokens=1, pin_patterns=patterns)
    return trim([*messages, *FILLER * 30, user("So?")], policy).messages[2]["content"]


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


def test_a_tools_values_are_pinned_with_their_fields():
    booking = json.dumps({"ref": "QX7731", "gate": "B12", "seats": ["14A", "14C"], "paid": True})
    notes = notes_after(
        [user("Find it"), calls_tool("x"), result("x", booking), assistant("Found.")]
    )
    assert "# lookup QX7731\nref: QX7731\ngate: B12\nseats: 14A 14C\npaid: true\n" in notes


def test_code_in_a_commands_output_is_pinned_bare_and_its_comments_are_no_constraints():
    output = "<output>\n# Never call this twice.\ndef parse_header(raw): ...  src/http/wire.py\n</output>"
    notes = notes_after(output, output)
    assert notes.count("seen: parse_header src/http/wire.py\n") == 1
    assert "Never" not in notes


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


@pytest.mark.parametrize("sentence", ["Zoë plays cello.", "Deploys freeze — no exceptions."])
def test_a_short_statement_is_pinned_whatever_its_letters(sentence):
    assert sentence in notes_after(sentence)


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


def test_an_admins_pattern_pins_more():
    assert "teal" not in notes_after("Is it teal?")
    assert "user: Is it teal?" in notes_after("Is it teal?", patterns=["teal|mauve"])


def test_when_pins_give_way_the_users_own_go_last():
    noise = [
        f"<output>\n{' '.join(f'name_{t}_{n}' for n in range(30))}\n</output>" for t in range(9)
    ]
    messages = [user("Hello"), assistant("Hi"), user("I am allergic to nuts."), assistant("Noted.")]
    messages += [m for text in noise for m in (user(text), assistant("Seen."))]
    policy = Policy("layered", 1, 2, pin_max_tokens=300)
    notes = trim([*messages, user("So?")], policy).messages[1]["content"]
    assert ["allergic" in notes, "name_7_0" in notes, "name_0_0" in notes] == [True, True, False]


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


def returned(*outputs):
    steps = [m for output in outputs for m in (calls_tool("x"), result("x", output))]
    return notes_after([user("Look"), *steps, assistant("There.")])


def test_a_list_of_records_keeps_each_value_with_its_record():
    statuses = ["shipped", "shipped", "lost", "pending"]
    orders = [{"id": f"ORD-10{n}", "status": s, "shop": "north"} for n, s in enumerate(statuses)]
    notes = returned(json.dumps({"orders": orders}))
    assert (
        "shop: north\norders (id status):\nORD-100 shipped\nORD-101 shipped\nORD-102 lost" in notes
    )


def test_a_tools_outcome_is_pinned_even_with_no_new_value():
    results = [json.dumps({"id": name, "status": "shipped"}) for name in ("ORD-100", "ORD-101")]
    notes = returned(*results, "Error: payment declined. Nothing was booked.")
    assert notes.count("status: shipped") == 2
    assert "lookup: Error: payment declined. Nothing was booked." in notes


@pytest.mark.parametrize(
    "sentence",
    ["Coriander tastes like soap to me.", "The loft never got painted.", "阁楼的墙一直没刷。"],
)
def test_a_plain_statement_needs_no_cue(sentence):
    assert sentence in notes_after(sentence)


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


@pytest.mark.parametrize("strategy", ["layered", "selective"])
def test_a_finished_task_does_not_bring_back_what_was_corrected(strategy):
    policy = Policy(strategy, 1, 2, top_k=0)
    said = [user("Refund my order 55501."), assistant("OK")]
    said += [user("Sorry, typo: the order is 55510."), assistant("OK"), *FILLER * 4, user("So?")]
    state = trim(said, policy).state
    sent = trim([*said, assistant("Done."), user("New job.")], policy, state, task_finished=True)
    assert "55510" in str(sent.messages)
    assert "55501" not in str(sent.messages)


def test_half_an_emoji_in_a_result_can_still_be_sent():
    assert "nice \ufffd" in returned('{"id": "AB1234", "preview": "nice \\ud83d"}')
