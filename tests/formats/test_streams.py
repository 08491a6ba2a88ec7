"""Server-sent events, however they are written and cut; and Anthropic's streams and usage."""

import json
import random
from decimal import Decimal

import pytest

from ctxdash.formats.apis import anthropic
from ctxdash.formats.apis.streams import EventSplitter, sse_events
from ctxdash.store.models import Call
from tests.services.costs.jobs import reprice

EVENTS = [{"a": {"b": [1, "x\u2028y"]}}, {"data": "data: 2"}, {"c": None}]


def written(events, line_end):
    lines = []
    for event in events:
        data = json.dumps(event, indent=1, ensure_ascii=False).split("\n")
        lines += ["event: x", *(f"data: {line}" for line in data[:1]), ": comment"]
        lines += [*(f"data:{line}" for line in data[1:]), ""]
    return line_end.join([*lines, ""])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_events_of_several_lines_are_found_wherever_the_chunks_end(line_end):
    stream = written(EVENTS, line_end).encode()
    assert list(sse_events(stream.decode())) == EVENTS
    draw = random.Random(1)
    for longest in [1, *range(2, 60)]:
        splitter = EventSplitter()
        raw = []
        at = 0
        while at < len(stream):
            size = draw.randint(1, longest)
            raw += splitter.feed(stream[at : at + size])
            at += size
        assert (b"".join(raw), splitter.unfinished) == (stream, b"")
        found = [list(sse_events(each.decode())) for each in raw if each.strip()]
        assert found == [[event] for event in EVENTS]


@pytest.mark.parametrize("prefix", ["data: ", ""])
def test_a_log_without_blank_lines_has_an_event_on_each(prefix):
    text = "".join(f"{prefix}{json.dumps(event)}\n" for event in EVENTS)
    assert list(sse_events(f"\ufeff{text}data: [DONE]\n")) == EVENTS


def test_an_imported_stream_may_spread_an_event_over_lines(record):
    choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
    event = {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    record({"response_sse": written([event], "\r\n")})
    assert Call.objects.values_list("input_tokens", "status").get() == (7, "ok")


def test_a_joined_reply_keeps_its_thinking_signature_and_compaction():
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}

    compaction = {"content": "So far.", "encrypted_content": "e"}
    events = [
        {"type": "message_start", "message": {}},
        *block(0, {"type": "compaction"}, {"type": "compaction_delta", **compaction}),
        *block(
            1,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "H"},
            {"type": "thinking_delta", "thinking": "m."},
            {"type": "signature_delta", "signature": "s"},
        ),
    ]
    assert anthropic.read_events(events).reply["content"] == [
        {"type": "compaction", **compaction},
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
    ]


def looped(*more):
    steps = [
        {"type": "message", "input_tokens": 110_000, "output_tokens": 100},
        *more,
        {"type": "message", "input_tokens": 10_000, "output_tokens": 900},
    ]
    steps[-1]["cache_read_input_tokens"] = 110_000
    usage = {"input_tokens": 120_000, "cache_read_input_tokens": 110_000, "output_tokens": 1000}
    response = {"type": "message", "model": "claude-sonnet-4-5"}
    return {"response": response | {"usage": usage | {"iterations": steps}}}


def test_the_prompt_is_the_last_iterations_and_the_bill_is_that_of_all(record):
    record(looped())
    # Neither prompt is over 200,000, where the rates rise: 120k at $3, 110k at $0.30, 1k at $15.
    columns = ("input_tokens", "cache_read_tokens", "output_tokens", "cost_usd")
    assert Call.objects.values_list(*columns).get() == (120_000, 110_000, 1000, Decimal("0.408"))


def test_a_row_that_holds_the_sum_is_corrected(record):
    record(looped())
    Call.objects.update(input_tokens=230_000)
    reprice({"claude-sonnet-4-5"})
    assert Call.objects.values_list("input_tokens", "cost_usd").get() == (120_000, Decimal("0.408"))


@pytest.mark.parametrize(("model", "cost"), [("claude-opus-4-5", Decimal("0.438")), ("own", None)])
def test_an_advisor_is_billed_at_its_own_price(record, model, cost):
    advice = {"type": "advisor_message", "input_tokens": 1000, "output_tokens": 1000}
    record(looped(advice | {"model": model}))
    assert Call.objects.get().cost_usd == cost
