import gzip
import json
from itertools import permutations

import pytest

from ctxdash.services.projects import issue_key
from ctxdash.store.models import ApiKey, Call, Conversation, Message
from ctxdash.store.selection import Selection

TRACE = "5B8EFFF798038103D269B633813FC60C"
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
USAGE = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}


def span(number, attributes, parent=0, **more):
    def typed(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str((1772366400 + number) * 10**9),
        "endTimeUnixNano": (1772366402 + number) * 10**9,
        "attributes": [{"key": key, "value": typed(value)} for key, value in attributes.items()],
        **more,
    }


@pytest.fixture
def post(client, project):
    headers = {"Authorization": f"Bearer {issue_key(ApiKey(project=project))}"}

    def send(*spans, body=None, kind="application/json", **more):
        body = (
            json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
            if body is None
            else body
        )
        return client.post("/v1/traces", body, kind, headers=headers | more)

    return send


@pytest.mark.parametrize(
    "attributes",
    [
        CHAT | USAGE | {
            "gen_ai.usage.cache_read.input_tokens": 600,
            "gen_ai.conversation.id": "c",
            "gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]',
            "gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]',
            "gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "tool_call", "name": "f"}]}]',
        },
        {
            "llm.request.type": "chat", "gen_ai.response.model": "gpt-4o",
            "gen_ai.usage.prompt_tokens": 400, "gen_ai.usage.completion_tokens": 100,
            "gen_ai.usage.cache_read_input_tokens": 600, "traceloop.association.properties.session_id": "c",
            "gen_ai.prompt.0.role": "system", "gen_ai.prompt.0.content": "Be brief.",
            "gen_ai.prompt.1.role": "user", "gen_ai.prompt.1.content": "Hi",
            "gen_ai.completion.0.tool_calls.0.name": "f",
        },
        {
            "openinference.span.kind": "LLM", "llm.model_name": "gpt-4o", "session.id": "c",
            "llm.token_count.prompt": 1000, "llm.token_count.completion": 100,
            "llm.token_count.prompt_details.cache_read": 600,
            "llm.input_messages.0.message.role": "system", "llm.input_messages.0.message.content": "Be brief.",
            "llm.input_messages.1.message.role": "user",
            "llm.input_messages.1.message.contents.0.message_content.text": "Hi",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "f",
        },
    ],
    ids=["current", "older", "openinference"],
)  # fmt: skip
def test_each_convention_gives_the_same_call(post, attributes):
    for _ in range(2):
        assert post(span(1, attributes)).json() == {}
    call = Call.objects.get()
    assert (call.input_tokens, call.cache_read_tokens, call.output_tokens) == (1000, 600, 100)
    assert (call.conversation.name, call.latency_ms, call.breakdown.total) == ("c", 2000, 15)
    assert Message.objects.values_list("kind", "tool_names").last() == ("assistant", "f")


@pytest.mark.parametrize(
    "batches",
    [[[0, 1, 2, 3]], [[3], [2], [1], [0], [0]], [[0], [3], [2], [1], [0]], [[0, 2], [1, 3]]],
)
def test_a_call_is_counted_once_however_its_wrappers_arrive(post, batches):
    agent = {"gen_ai.operation.name": "invoke_agent", **USAGE}
    chain = [span(1, agent), span(2, {}, 1), span(3, CHAT | USAGE, 2), span(4, CHAT | USAGE, 3)]
    for batch in batches:
        post(*(chain[at] for at in batch))
    assert Call.objects.get().external_id.endswith("4")
    assert Conversation.objects.get().call_count == 1


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_usage_on_the_outer_span_reaches_the_call_in_any_order_of_batches(post, project, order):
    said = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}
    chain = [span(1, CHAT | USAGE), span(2, {}, 1), span(3, CHAT | said, 2)]
    for at in order:
        post(chain[at])
    call, sums = Call.objects.get(), Selection(project).sums
    assert (call.input_tokens, call.output_tokens, call.usage_source) == (1000, 100, "reported")
    assert (sums.calls, sums.input, str(sums.spend.normalize())) == (1, 1000, "0.0035")


def test_three_instrumentations_of_one_call_are_one_call_with_its_messages(post):
    said = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}
    start = {"startTimeUnixNano": span(1, {})["startTimeUnixNano"]}
    scopes = [
        {
            "scope": {"name": f"s{n}"},
            "spans": [span(n, CHAT | USAGE | (said if n == 3 else {}), **start)],
        }
        for n in (1, 2, 3)
    ]
    odd = {"attributes": [{"key": "process.pid", "value": {"intValue": ""}}]}
    post(body=json.dumps({"resourceSpans": [{"resource": odd, "scopeSpans": scopes}]}))
    assert Call.objects.get().ranges


def test_a_call_inside_a_tool_is_another_call_and_spans_with_no_messages_chart(post, admin_client):
    tool = {"gen_ai.operation.name": "execute_tool"}
    embedding = {"gen_ai.operation.name": "embeddings", **USAGE}
    post(span(1, CHAT | USAGE), span(2, tool, 1), span(3, CHAT | USAGE, 2), span(4, embedding, 1))
    chart = admin_client.get(Conversation.objects.get().get_absolute_url()).context["chart"]
    assert chart["input"] == [1000, 1000]


@pytest.mark.parametrize(
    "cut",
    [
        span(1, CHAT | USAGE | {"gen_ai.prompt.7.content": "Hi"}, droppedAttributesCount=14),
        span(1, CHAT | USAGE | {"gen_ai.input.messages": '[{"role": "user", "parts": [{"ty'}),
    ],
)
def test_messages_that_a_limit_cut_off_are_noticed(post, cut, admin_client):
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in post(cut).json()["partialSuccess"]["errorMessage"]
    assert Call.objects.values_list("input_tokens", "resent_tokens").get() == (1000, None)
    assert "lost their messages" in admin_client.get("/").text


def test_a_bad_span_loses_no_other(post):
    answer = post(span(1, CHAT | {"gen_ai.usage.input_tokens": -5}), span(2, CHAT | USAGE)).json()
    assert (answer["partialSuccess"]["rejectedSpans"], Call.objects.count()) == ("1", 1)


def test_statuses(post, client, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10_000
    zipped = {"Content-Encoding": "gzip"}
    assert post(body=gzip.compress(b"{}"), **zipped).status_code == 200
    assert post(body=gzip.compress(b" " * 20_000), **zipped).status_code == 413
    assert post(body=b"{", **zipped).status_code == 400
    assert (
        post(body=b"\xff", kind="application/x-protobuf")["Content-Type"]
        == "application/x-protobuf"
    )
    assert post(body=b"{}", kind="text/plain").status_code == 415
    assert client.post("/v1/traces", "{}", "application/json").status_code == 401
