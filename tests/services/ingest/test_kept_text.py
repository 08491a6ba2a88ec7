from ctxdash.services.ingest.kept_text import message_from


def test_a_calls_strings_are_read_back_as_lines_without_attachments():
    text = 'Patching.\nedit({"old":"a = 1\\nb = 2"})\n[image]\n[image]'
    assert message_from("assistant", "assistant", text, "edit").lines == [
        "Patching.",
        "a = 1",
        "b = 2",
    ]


def test_arguments_that_redaction_broke_still_give_their_strings():
    text = 'pay({"card":[CARD],"note":"first\\nsecond"})'
    assert message_from("assistant", "assistant", text, "pay").lines == ["first", "second"]
