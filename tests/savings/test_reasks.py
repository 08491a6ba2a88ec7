import pytest

from ctxdash.savings.reasks import is_reask, signature

EARLIER = [
    "When will order TH-48213 arrive?",
    "退货的运费由谁来承担？",
    "Yes",
    "Is the blue tent waterproof?",
]


@pytest.mark.parametrize(
    ("said", "reply", "found"),
    [
        ("when will my order TH-48213 arrive", "", True),
        ("When will order TH-50000 arrive?", "", False),
        ("退货运费由谁承担？", "", True),
        ("换货需要多长时间？", "", False),
        ("As I said, no nuts.", "", True),
        ("我已经告诉过你了", "", True),
        ("It's TH-48213.", "What is your order number?", True),
        ("It's TH-48213.", "Do you mean TH-48213 or another?", False),
        ("is the blue tent waterproof", "", True),
        ("Yes", "Shall I?", False),
        ("Is the red stove in stock?", "", False),
        ("Thanks again!", "", False),
    ],
)
def test_a_repeat_is_known_from_hashes_alone(said, reply, found):
    assert is_reask(said, reply, [signature(text, b"k") for text in EARLIER], b"k") is found
