from ctxdash.formats import Identities, read_entry
from ctxdash.prompts.cache_marks import TOOLS, Mark
from ctxdash.store.models import Call
from tests.builders import assistant, claude_usage, sized, user

MARK = {"type": "ephemeral"}


def marked(text, mark=MARK):
    return [{"type": "text", "text": text, "cache_control": mark}]


def transcript(marked_turns, usages=(None,) * 4, **more):
    """A system prompt of 2,000 tokens at position 0, then 1,000 in and 200 out a turn."""
    messages = []
    for turn, usage in enumerate(usages, 1):
        text = sized(1000, turn % 1000)
        messages.append(user(marked(text) if turn in marked_turns else text))
        messages.append(assistant(sized(200, turn % 1000), usage=usage))
    return {"model": "claude-sonnet-4-5", "system": sized(2000), "messages": messages} | more


def places(record):
    calls = read_entry(record, Identities()).calls
    return [[mark.at for mark in call.cache_marks.marks] for call in calls]


def test_marks_on_the_tools_and_system_prompt_are_every_calls():
    tool = {"name": "look", "input_schema": {}, "cache_control": MARK}
    record = transcript([], system=marked(sized(2000), MARK | {"ttl": "1h"}), tools=[tool])
    for call in read_entry(record, Identities()).calls:
        assert call.cache_marks.marks == (Mark(TOOLS), Mark(0, is_long=True))


def test_a_mark_left_on_every_turn_is_one_a_call():
    assert places(transcript(range(1, 5))) == [[1], [3], [5], [7]]


def test_a_mark_that_a_later_call_left_is_not_given_to_a_call_that_cached_nothing():
    usages = [claude_usage(3000), claude_usage(4200), claude_usage(5400), claude_usage(3, 0, 6600)]
    assert places(transcript([3, 4], usages)) == [[], [], [], [7]]


def test_a_mark_that_stays_put_is_given_to_each_call_that_read_up_to_it():
    usages = [claude_usage(3, 0, 3400), *(claude_usage(1400 * n, 3400) for n in (1, 2, 3))]
    assert places(transcript([1], usages)) == [[1]] * 4


def test_an_old_mark_is_not_given_to_calls_that_cached_their_whole_prompt():
    usages = [claude_usage(3, 0, 3000), *(claude_usage(3, 1800 + 1200 * n, 1200) for n in (1, 2))]
    assert places(transcript([1], usages, system=marked(sized(2000)))) == [[0, 1], [0], [0]]


def test_no_call_has_more_marks_than_a_provider_takes():
    messages = [*(user(marked(f"Part {n}")) for n in range(9)), assistant("Read.")]
    assert places({"messages": messages}) == [[5, 6, 7, 8]]


def test_marks_are_stored_as_a_call_records_are(record):
    record(transcript([4]))
    stored = list(Call.objects.order_by("pk").values_list("cache_marks", flat=True))
    assert stored == [None, None, None, {"marks": [{"at": 7}], "field": "cache_control"}]
