"""The same two calls, a tool call and its answer, in each provider's own words."""

import json
from decimal import Decimal

import pytest

from ctxdash.store.models import Call, Conversation, Message

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
ARGUMENTS = {"city": "Oslo"}


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def gemini():
    asked = {"role": "user", "parts": [{"text": "Weather?"}]}
    called = {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": ARGUMENTS}}]}
    answered = {
        "role": "user",
        "parts": [{"function_response": {"name": "weather", "response": {"c": 4}}}],
    }
    shared = {"systemInstruction": {"parts": [{"text": "Be brief."}]}}
    shared["tools"] = [{"functionDeclarations": [{"name": "weather", "parameters": SCHEMA}]}]
    usage = {"promptTokenCount": 300, "cachedContentTokenCount": 200, "thoughtsTokenCount": 6}
    chunks = [
        {
            "candidates": [
                {"content": {"parts": [{"text": "Hm", "thought": True}, {"text": "Co"}]}}
            ],
            "usageMetadata": usage,
        },
        {
            "candidates": [{"content": {"parts": [{"text": "ld."}]}, "finishReason": "STOP"}],
            "usageMetadata": usage | {"candidatesTokenCount": 4},
        },
    ]
    url = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent?key=FAKE"
    return [
        {
            "url": url,
            "request": shared | {"contents": [asked]},
            "response": {"candidates": [{"content": called}]},
        },
        {
            "url": url,
            "request": shared | {"contents": [asked, called, answered]},
            "response_sse": sse(*chunks),
        },
    ]


def bedrock():
    use = {"toolUseId": "t", "name": "weather"}
    asked = {"role": "user", "content": [{"text": "Weather?"}, {"cachePoint": {"type": "default"}}]}
    called = {"role": "assistant", "content": [{"toolUse": use | {"input": ARGUMENTS}}]}
    answered = {
        "role": "user",
        "content": [{"toolResult": {"toolUseId": "t", "content": [{"json": {"c": 4}}]}}],
    }
    shared = {"system": [{"text": "Be brief."}]}
    shared["toolConfig"] = {
        "tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]
    }
    events = [
        {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": use}}},
        {
            "contentBlockDelta": {
                "contentBlockIndex": 0,
                "delta": {"toolUse": {"input": json.dumps(ARGUMENTS)}},
            }
        },
        {"messageStop": {"stopReason": "tool_use"}},
    ]
    usage = {
        "inputTokens": 100,
        "cacheReadInputTokens": 200,
        "outputTokens": 10,
        "totalTokens": 310,
    }
    body = {
        "output": {"message": {"content": [{"text": "Cold."}]}},
        "stopReason": "end_turn",
        "usage": usage,
    }
    url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/amazon.nova-micro-v1%3A0/converse"
    return [
        {"url": url, "request": shared | {"messages": [asked]}, "response_events": events},
        {"url": url, "request": shared | {"messages": [asked, called, answered]}, "response": body},
    ]


def responses(chained=False):
    asked = {"role": "user", "content": "Weather?"}
    called = {
        "type": "function_call",
        "call_id": "t",
        "name": "weather",
        "arguments": json.dumps(ARGUMENTS),
    }
    answered = {"type": "function_call_output", "call_id": "t", "output": '{"c": 4}'}
    shared = {
        "model": "gpt-5",
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
    }
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Cold."}],
    }
    usage = {
        "input_tokens": 300,
        "input_tokens_details": {"cached_tokens": 200},
        "output_tokens": 10,
    }
    ended = {
        "type": "response.incomplete",
        "response": {"id": "r2", "status": "incomplete", "output": [said], "usage": usage},
    }
    second = (
        {"previous_response_id": "r1", "input": [answered]}
        if chained
        else {"input": [asked, called, answered]}
    )
    return [
        {
            "request": shared | {"input": "Weather?"},
            "response": {"id": "r1", "output": [{"type": "reasoning"}, called]},
        },
        {"request": shared | second, "response_sse": sse(ended)},
    ]


@pytest.mark.parametrize(
    "records",
    [gemini(), bedrock(), responses(), responses(chained=True)],
    ids=["gemini", "bedrock", "responses", "chained"],
)
def test_a_tool_loop_is_one_conversation_with_the_providers_counts(record, records):
    record(*records)
    assert record(*records).duplicates == 2
    kinds = Message.objects.order_by("position").values_list("kind", flat=True)
    assert list(kinds) == ["system", "user", "assistant", "tool", "assistant"]
    last = Conversation.objects.get().calls.last()
    assert (last.input_tokens, last.cache_read_tokens, last.output_tokens) == (300, 200, 10)
    assert (last.status, last.ranges, last.turn, last.toolset.sizes[0][0]) == (
        "ok",
        [[0, 4]],
        1,
        "weather",
    )
    assert last.cost_usd > 0
    assert "FAKE" not in str(Call.objects.values()[0])


def test_a_chain_inherits_no_instructions_and_may_come_newest_first(record, project):
    first, second = responses(chained=True)
    del second["request"]["instructions"]
    record(first, second)
    assert Call.objects.last().ranges == [[1, 4]]
    project.conversations.all().delete()
    record(second, first)
    assert Conversation.objects.get().call_count == 2


@pytest.mark.parametrize(
    ("stream", "status", "code"),
    [
        (
            [{"contentBlockDelta": {"delta": {"text": "A"}}}, {"throttlingException": {}}],
            "error",
            "throttlingException",
        ),
        ([{"candidates": [{"content": {"parts": [{"text": "A"}]}}]}], "aborted", ""),
        ([{"promptFeedback": {"blockReason": "SAFETY"}}], "error", "SAFETY"),
        ([{"type": "response.output_text.delta", "delta": "A"}], "aborted", "in_progress"),
        ([{"message": {"content": "A"}, "done": False}, {"done": True, "eval_count": 1}], "ok", ""),
    ],
)
def test_how_a_stream_ended(record, stream, status, code):
    record({"response_events": stream})
    assert Call.objects.values_list("status", "error_code").get() == (status, code)


def test_compaction_is_billed_though_it_is_outside_the_counters(record):
    steps = [{"type": "compaction", "input_tokens": 1000, "output_tokens": 100}]
    usage = {"input_tokens": 10, "output_tokens": 1, "iterations": steps}
    record({"response": {"type": "message", "model": "claude-sonnet-4-5", "usage": usage}})
    assert Call.objects.values_list("input_tokens", "cost_usd").get() == (10, Decimal("0.004545"))
