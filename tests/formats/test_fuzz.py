"""Seeded damage to good input. It may be refused, but never with a crash or at a neighbour's cost."""

import io
import json
import random

import pytest

from ctxdash.formats.files import read_file
from ctxdash.formats.spans.otlp import read_protobuf
from ctxdash.formats.tables import TableOptions, UnknownColumns
from ctxdash.services.ingest.batches import ingest
from ctxdash.store.selection import Selection
from ctxdash.store.sums import Sums
from tests.api.test_traces import CHAT, USAGE, span
from tests.builders import call, calls_tool, chat, claude_usage, result, textbook_chat, usage, user
from tests.formats.test_langfuse import generation
from tests.formats.test_tables import CLEAN

ODD = [None, True, -1, 10**30, 1e308, 0.5, "", "\0", "\ud800", "x" * 600, [], {}, [[1]], {"a": {}}]
CHUNK = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage(9)}
GOOD = [
    call([*chat(2), calls_tool("a"), result("a")], usage=usage(90), conversation_id="c", tags=["t"]),
    {"request": {"messages": chat(1)}, "response_events": [CHUNK], "status": 200, "latency_ms": 5},
    {
        "request": {"model": "claude-sonnet-4-5", "system": "Hi", "messages": [user([{"type": "text", "text": "Hi"}])]},
        "response": {"type": "message", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}],
                     "usage": claude_usage(1, 2, 3, 4)},
    },
    {
        "request": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        "response": {"candidates": [{"content": {"parts": [{"text": "Yes"}]}}], "usageMetadata": {"promptTokenCount": 5}},
    },
    {
        "request": {"input": [user("Hi")], "previous_response_id": "r0"},
        "response": {"object": "response", "id": "r1", "output": [], "usage": {"input_tokens": 5, "output_tokens": 1}},
    },
    textbook_chat(1, reported=True),
    {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes"}]},
    {"trace": {"sessionId": "s"}, "observations": [generation("g", {"input": 5, "output": 1})]},
    {"resourceSpans": [{"scopeSpans": [{"spans": [span(1, {}, 2), span(2, CHAT | USAGE, 1)]}]}]},
]  # fmt: skip


def damaged(value, dice):
    if not (value and isinstance(value, dict | list)) or dice.random() < 0.15:
        return dice.choice(ODD)
    copy = value.copy()
    at = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[at] = damaged(value[at], dice)
    return copy


def scrambled(content, dice):
    content = bytearray(content)
    for _ in range(dice.randint(1, 4)):
        at = dice.randrange(len(content))
        content[at : at + dice.randrange(3)] = dice.choice(
            [b"", *(bytes([b]) for b in b'\0\xff\n\r",;{]\\9-')]
        )
    return bytes(content)


def load(project, content):
    problems = []
    return ingest(
        project, read_file(io.BytesIO(content), TableOptions()), problems.append
    ), problems


@pytest.mark.parametrize("seed", range(4))
def test_misshapen_records(project, seed):
    dice = random.Random(seed)
    records = [GOOD[0], *(damaged(good, dice) for good in GOOD * 25), textbook_chat(2, name="last")]
    _, problems = load(project, "\n".join(map(json.dumps, records)).encode())
    assert len(problems) > 30
    assert project.calls.filter(conversation__name="last").count() == 2
    assert Selection(project).sums == Sums.total(map(Sums.of, project.calls.all()))


@pytest.mark.parametrize("content", [CLEAN, json.dumps(GOOD[:3], indent=1)], ids=["csv", "json"])
def test_scrambled_files_give_calls_or_a_cause(project, content):
    dice = random.Random(0)
    for _ in range(150):
        try:
            tally, problems = load(project, scrambled(content.encode(), dice))
        except UnknownColumns:
            continue
        assert tally.added or tally.duplicates or problems


def test_noise_is_no_protobuf():
    dice, refused = random.Random(0), 0
    for _ in range(500):
        try:
            assert read_protobuf(b"\n" + dice.randbytes(40)).spans == []
        except ValueError:
            refused += 1
    assert refused > 400


@pytest.mark.parametrize("depth", [210, 600, 940, 100_000])
def test_deep_nesting_costs_only_its_own_record(project, depth):
    deep = "[" * depth + "]" * depth
    in_usage = json.dumps(call(chat(1), usage=usage(9, deep="@"))).replace('"@"', deep)
    asks = calls_tool("a")
    asks["tool_calls"][0]["function"]["arguments"] = deep
    in_arguments = json.dumps(call([user("Hi"), asks, result("a", deep)]))
    tally, [problem] = load(project, f"{in_usage}\n{in_arguments}".encode())
    assert (tally.added, problem.line, problem.cause) == (
        1,
        1,
        "nested too deeply, past 200 levels",
    )
