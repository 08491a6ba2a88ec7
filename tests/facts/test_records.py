"""Which values of a tool's result are facts, as seen in the pinned notes."""

import json

from tests.builders import assistant, calls_tool, result, user
from tests.pinned_notes import notes_after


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


def test_half_an_emoji_in_a_result_can_still_be_sent():
    assert "nice \ufffd" in returned('{"id": "AB1234", "preview": "nice \\ud83d"}')
