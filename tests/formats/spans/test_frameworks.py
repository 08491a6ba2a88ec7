"""Spans in the shapes that the Vercel AI SDK, Mastra and Claude Code were seen to emit."""

import json
from collections import defaultdict

import pytest

from ctxdash.store.models import Call, Conversation, Message
from tests.formats.spans.builders import export, span, stored_counts

QUESTION = {"role": "user", "content": [{"type": "text", "text": "Where is my parcel?"}]}
TOOL = {"toolCallId": "call_1", "toolName": "kb"}
CALLED = {"role": "assistant", "content": [{"type": "tool-call", "input": {"q": "a"}, **TOOL}]}
OUTPUT = {"type": "text", "value": "In Lyon."}
ANSWERED = {"role": "tool", "content": [{"type": "tool-result", "output": OUTPUT, **TOOL}]}
EXCLUDING = {"cachedInputTokens": 1500, "totalTokens": 2050}
ANTHROPICS_USAGE = {
    "input_tokens": 2000,
    "cache_read_input_tokens": 1500,
    "cache_creation_input_tokens": 300,
    "output_tokens": 1,
}


def vercel(provider, input_tokens, metadata=None, operation="ai.generateText.doGenerate", **more):
    return {
        "ai.operationId": operation,
        "ai.model.provider": provider,
        "ai.model.id": "gpt-4o" if provider.startswith("openai") else "claude-sonnet-4-5",
        "ai.response.providerMetadata": metadata or {},
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": 50,
        **{f"ai.usage.{name}": value for name, value in more.items()},
    }


@pytest.mark.parametrize(
    ("attributes", "written"),
    [
        (vercel("openai.chat", 3800, {"openai": {"cachedPromptTokens": 1500}}), 0),
        (vercel("anthropic.messages", 2000, {"anthropic": {"cacheReadInputTokens": 1500, "cacheCreationInputTokens": 300}}), 300),
        (vercel("amazon-bedrock", 2000, {"bedrock": {"usage": {"cacheWriteInputTokens": 300}}}, **EXCLUDING), 300),
        (vercel("openai.responses", 3800, cachedInputTokens=1500, totalTokens=3850), 0),
        (vercel("anthropic.messages", 2000, {"anthropic": {"usage": ANTHROPICS_USAGE}}), 300),
        (vercel("gateway", 2000, {"anthropic": {"cacheCreationInputTokens": 300}}, cachedInputTokens=1500), 300),
        (vercel("anthropic.messages", 3800, cachedInputTokens=1500, **{
            "inputTokenDetails.noCacheTokens": 2000, "inputTokenDetails.cacheWriteTokens": 300,
        }), 300),
    ],
    ids=["4-openai", "4-claude", "5-bedrock", "5-openai", "5-claude", "5-gateway", "6-claude"],
)  # fmt: skip
def test_each_version_of_the_ai_sdk_gives_the_same_bill(record, attributes, written):
    counts = record(export(span(1, attributes)))
    assert stored_counts() == [(3800, 1500, written, 50)]
    assert not counts.unread_usage


def test_version_5_does_not_say_what_openai_read_unless_it_streams(record):
    record(
        export(
            span(
                1, vercel("openai.responses", 3800, {"openai": {"usage": {"cacheWriteTokens": 0}}})
            )
        )
    )
    assert Call.objects.get().cache_is_unknown


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_an_ai_sdk_run_is_its_steps_with_their_messages(record, in_one_batch):
    about = {
        "ai.telemetry.metadata.sessionId": "s",
        "ai.telemetry.metadata.userId": "u",
        "ai.telemetry.metadata.tags": ("feature:returns",),
    }
    schema = {"type": "object", "properties": {"q": {"type": "string"}}}
    first = {
        "ai.prompt.messages": [QUESTION],
        "ai.prompt.tools": (json.dumps({"name": "kb", "inputSchema": schema}),),
        "ai.response.toolCalls": [TOOL | {"input": '{"q": "a"}'}],
        "ai.response.id": "chatcmpl-0123456789abcdef",
    }
    second = {"ai.prompt.messages": [QUESTION, CALLED, ANSWERED], "ai.response.text": "Lyon."}
    spans = [
        span(2, vercel("openai.chat", 60) | about | first, parent=1),
        span(3, {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "kb"}, parent=1),
        span(4, vercel("openai.chat", 90) | about | second, parent=1),
        span(1, vercel("openai.chat", 150, operation="ai.generateText") | about),
    ]
    for batch in [spans] if in_one_batch else [[each] for each in spans]:
        record(export(*batch))
    calls = list(Call.objects.all())
    assert [(call.input_tokens, call.ranges) for call in calls] == [(60, [[0, 1]]), (90, [[0, 3]])]
    assert list(Message.objects.order_by("position").values_list("kind", flat=True)) == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert (calls[0].user, calls[0].tags, calls[0].source) == ("u", ["feature:returns"], "span")
    assert calls[0].breakdown.tools
    assert calls[0].response_id_key
    assert Conversation.objects.get().name == "s"


def test_the_real_spans_of_version_6(record, real_logs):
    lines = (real_logs / "cases" / "span_vercel_v6_attributes.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    spans = []
    for number, row in enumerate(rows, 1):
        roots = (
            at
            for at, each in enumerate(rows, 1)
            if each["name"].count(".") == 1 and "Text" in each["name"]
        )
        root = next(at for at in roots if at >= number)
        spans.append(
            span(number, row["attributes"], parent=0 if root == number else root, trace=root)
        )
    record(export(*spans))
    costs = defaultdict(float)
    for call in Call.objects.all():
        costs[call.model] += float(call.cost_usd)
        assert all([call.ranges, call.user, call.tags])
    claude = 9 * 3 + 9130 * 0.3 + 2009 * 3.75 + 200 * 15
    gpt = 2008 * 2.5 + 9128 * 1.25 + 200 * 10
    assert costs == pytest.approx({"claude-sonnet-4-5": claude / 1e6, "gpt-4o": gpt / 1e6})


def mastra(kind, **attributes):
    return {"mastra.span.type": kind, "gen_ai.conversation.id": "thread", **attributes}


MASTRA_CALL = mastra("model_inference") | {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.input.messages": [QUESTION, {"role": "assistant", "content": "[tool: kb]"}],
    "gen_ai.usage.input_tokens": 90,
    "gen_ai.usage.output_tokens": 5,
    "mastra.metadata.userId": "u",
}


def test_mastras_call_is_put_together_from_the_spans_of_its_step(record):
    prompt = {"mastra.processor_run.input": {"prompt": [QUESTION, CALLED, ANSWERED]}}
    record(
        export(
            span(3, mastra("processor_run") | prompt, parent=2),
            span(4, MASTRA_CALL, parent=2),
            span(2, mastra("model_step") | {"mastra.model_step.output": {"text": "Lyon."}}, 1),
            span(1, mastra("agent_run") | {"mastra.tags": ["feature:returns"]}),
        )
    )
    call = Call.objects.get()
    assert (call.ranges, call.reply_position, call.lost_messages) == ([[0, 3]], 3, False)
    assert (call.user, call.tags, call.conversation.name) == ("u", ["feature:returns"], "thread")


def test_mastras_outline_of_a_history_does_not_pass_for_the_history(record):
    record(export(span(4, MASTRA_CALL, parent=2)))
    assert Call.objects.values_list("input_tokens", "resent_tokens").get() == (90, None)


def test_before_version_1_mastras_steps_are_the_calls(record):
    step = {
        "mastra.span.type": "model_step",
        "modelId": "claude-sonnet-4-5",
        "input": {"body": {"messages": [QUESTION]}},
        "body": {"usage": ANTHROPICS_USAGE},
    }
    whole = {
        "mastra.span.type": "model_generation",
        "gen_ai.system": "anthropic.messages",
        "gen_ai.usage.input_tokens": 4000,
        "gen_ai.usage.cached_input_tokens": 3000,
        "gen_ai.usage.output_tokens": 2,
    }
    record(export(span(2, step, 1), span(3, step, 1), span(1, whole), span(9, whole, trace=2)))
    assert stored_counts() == [(3800, 1500, 300, 1), (3800, 1500, 300, 1), (7000, 3000, 0, 2)]


@pytest.mark.parametrize("newer", [{}, {"gen_ai.usage.input_tokens": 3800}])
def test_claude_codes_spans_are_named_and_tagged_as_its_other_sources_are(record, newer):
    request = newer | {
        "session.id": "s",
        "user.id": "install",
        "user.email": "a@example.com",
        "model": "claude-sonnet-4-5[1m]",
        "input_tokens": 2000,
        "output_tokens": 50,
        "cache_read_tokens": 1500,
        "cache_creation_tokens": 300,
        "ttft_ms": 83,
    }
    subagent = {"agent_id": "a1", "query_source_safe": "agent.builtin.Explore"}
    name = "claude_code.llm_request"
    record(
        export(
            span(2, request | {"request_id": "req_0123456789abcdef"}, 1, name),
            span(3, {"result_tokens": 900}, 1, "claude_code.tool"),
            span(4, request | subagent, 3, name),
            span(5, request | {"query_source": "generate_session_title"}, 1, name),
            span(1, {"session.id": "s"}, name="claude_code.interaction"),
        )
    )
    assert stored_counts() == [(3800, 1500, 300, 50)] * 3
    assert list(Call.objects.values_list("conversation__name", "purpose", "tags")) == [
        ("s", "chat", ["agent:claude-code"]),
        ("s/a1", "chat", ["agent:claude-code", "subagent:Explore"]),
        ("s", "auxiliary", ["agent:claude-code"]),
    ]
    call = Call.objects.first()
    assert (call.model, call.user, call.ttft_ms) == ("claude-sonnet-4-5", "install", 83)
    assert call.request_id_key


def test_claude_codes_writes_for_an_hour_are_read_as_in_its_events(record):
    counts = {"input_tokens": 10, "output_tokens": 5, "cache_creation_tokens": 900}
    counts |= {"cache_creation_5m_tokens": 200, "cache_creation_1h_tokens": 700}
    record(export(span(1, counts | {"model": "claude-sonnet-4-5"}, name="claude_code.llm_request")))
    assert Call.objects.values_list("input_tokens", "cache_write_1h_tokens").get() == (910, 700)
