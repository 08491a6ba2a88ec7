"""Imports, live traffic, undoing and repricing, in orders that are drawn at random."""

import random

import pytest

from ctxdash.prompts import ranges
from ctxdash.services.costs import repricing
from ctxdash.services.ingest import undoing
from ctxdash.store.models import Conversation
from tests.agent_logs import ClaudeLog
from tests.api.otlp import chat_span, claude_code_event, logs_request, traces_request
from tests.builders import call, claude_usage, user
from tests.services.ingest.test_several_sources import assert_totals_are_true
from tests.services.ingest.test_undoing import bring, imported, undo

CALLS = 5
MODEL = "claude-sonnet-4-5"


def name_of(number):
    return f"01XFDUDYJgAACzvnptvVoYEL{number}"


def size_of(number):
    """No two calls have one size, so a stored call shows which it is."""
    return 1000 * (number + 1)


def as_agents_log(numbers):
    log = ClaudeLog("session-1")
    for number in numbers:
        log.turn(name_of(number), read=size_of(number))
    return log.lines


def as_events(numbers):
    counts = {"input_tokens": 0, "output_tokens": 10, "cache_creation_tokens": 0, "cost_usd": None}
    events = (
        claude_code_event(
            second=10 * number + 11,
            request_id=f"req_{name_of(number)}",
            cache_read_tokens=size_of(number),
            **counts,
        )
        for number in numbers
    )
    return [logs_request(*events)]


def as_spans(numbers):
    spans = (
        chat_span(
            number + 1,
            (size_of(number), 10),
            10 * number + 9,
            **{
                "gen_ai.request.model": MODEL,
                "gen_ai.response.id": f"msg_{name_of(number)}",
                "request_id": f"req_{name_of(number)}",
            },
        )
        for number in numbers
    )
    return [traces_request(*spans)]


def as_records(numbers):
    records = []
    for number in numbers:
        response = {
            "type": "message",
            "id": f"msg_{name_of(number)}",
            "role": "assistant",
            "content": [{"type": "text", "text": f"answer {name_of(number)}"}],
            "usage": claude_usage(0, size_of(number), 0, 10),
        }
        record = call([user(f"question {name_of(number)}")], model=MODEL, conversation_id="app")
        records.append(record | {"response": response, "request_id": f"req_{name_of(number)}"})
    return records


def stored_numbers(project):
    return sorted(size // 1000 - 1 for size in project.calls.values_list("input_tokens", flat=True))


def assert_messages_are_those_of_the_calls():
    for conversation in Conversation.objects.all():
        used = set()
        for each in conversation.calls.all():
            used |= {*ranges.positions_of(each.ranges), each.reply_position} - {None}
        assert used == set(conversation.messages.values_list("position", flat=True))


@pytest.mark.parametrize("seed", range(20))
def test_each_call_counts_once_and_the_totals_hold(project, monkeypatch, seed):
    monkeypatch.setattr(undoing, "_CALLS_A_TRANSACTION", 2)
    monkeypatch.setattr(undoing, "_PAUSE_SECONDS", 0)
    dice = random.Random(seed)
    standing = {}  # The calls that each import brought. None stands for live traffic.
    for _ in range(10):
        step = dice.choice(["import", "import", "import", "live", "undo", "undo", "reprice"])
        form = dice.choice([as_agents_log, as_events, as_spans, as_records])
        numbers = sorted(dice.sample(range(CALLS), 3))
        if form is as_agents_log:
            numbers = range(dice.randint(1, CALLS))
        if step == "import":
            standing[imported(project, form(numbers))] = set(numbers)
        elif step == "live" and form is not as_agents_log:
            bring(project, form(numbers))
            standing[None] = standing.get(None, set()) | set(numbers)
        elif step == "undo" and (records := [each for each in standing if each]):
            record = dice.choice(records)
            undo(record)
            del standing[record]
        elif step == "reprice":
            repricing.run_repricing(repricing.queue_repricing([MODEL]).pk)
        stored = stored_numbers(project)
        assert len(stored) == len(set(stored))
        assert set(stored) <= set().union(*standing.values())
        assert set(stored) >= standing.get(None, set())
        assert_totals_are_true(project)
        assert_messages_are_those_of_the_calls()
