import json

import pytest

from ctxdash.prompts.copied_lines import copied_lines
from ctxdash.prompts.messages import read_messages
from tests.builders import assistant, result, system, user

LINE = "total = add(total, rows[3])"
CHINESE = "请在周五之前把发票寄到公司"


def copied(*messages):
    reply = len(messages) - 1
    return [line.key for line in copied_lines(read_messages(messages), [reply])[reply]]


@pytest.mark.parametrize(
    ("line", "counts"),
    [("a" * 25, True), ("a" * 24, False), (CHINESE[:12], True), (CHINESE[:11], False)],
)
def test_a_line_must_be_long_enough_once_stripped(line, counts):
    assert copied(user(line), assistant(f"Yes:\n    {line}  \n")) == ([line] if counts else [])


def test_a_line_counts_behind_a_tools_line_number():
    assert copied(result("a", f"  12\t{LINE}\n"), assistant(LINE)) == [LINE]


def test_a_line_counts_at_any_depth_of_a_tool_calls_arguments():
    arguments = json.dumps({"edits": [{"old": f"if rows:\n    {LINE}"}]})
    call = {"id": "a", "type": "function", "function": {"name": "edit", "arguments": arguments}}
    assert copied(user(LINE), assistant(None, tool_calls=[call])) == [LINE]


def test_a_line_of_the_system_prompt_or_a_reworded_one_does_not_count():
    assert copied(system(LINE), user(LINE), assistant(LINE)) == []
    assert copied(user(LINE), assistant(LINE.upper())) == []


def test_a_reply_copies_only_from_what_came_before_it():
    messages = read_messages([user("Hi"), assistant(LINE), user(LINE), assistant(LINE)])
    found = copied_lines(messages, [1, 3])
    assert found[1] == []
    assert [place.message for place in found[3][0].places] == [1, 2]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("line", ['name = row["customer"].strip("\\n")', CHINESE])
def test_a_line_counts_inside_a_result_that_is_json(line, indent):
    output = json.dumps({"stdout": f"first\n\t{line}\nlast", "exit_code": 0}, indent=indent)
    assert copied(result("a", output), assistant(line)) == [line]
