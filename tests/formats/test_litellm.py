import base64
import json
import uuid
from decimal import Decimal

import pytest

from ctxdash.formats import Identities
from ctxdash.formats.litellm import read_litellm
from ctxdash.store.models import Call, Conversation
from tests.builders import assistant, chat, system, user

TIMES = {"startTime": "2026-03-01T12:00:00Z", "endTime": "2026-03-01T12:00:02Z"}


def test_litellm_rows(record):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 600},
    }
    row = {
        "call_type": "acompletion",
        "model": "gpt-4o",
        "messages": "{}",
        "metadata": json.dumps({"usage_object": usage}),
        **TIMES,
    }
    others = [
        {"cache_hit": "True"},
        {"call_type": "aembedding"},
        {"request_id": "b", "status": "failure"},
    ]
    tally = record(row | {"request_id": "a"}, *(row | other for other in others))
    assert list(Call.objects.values_list("status", "cache_read_tokens")) == [
        ("ok", 600),
        ("error", 0),
    ]
    assert tally.skipped.total() == 2


def spend_row(number=1, request=None, reply="Sure.", **more):
    return {
        "request_id": f"chatcmpl-{number}",
        "session_id": str(uuid.UUID(int=number)),
        "call_type": "acompletion",
        "model": "gpt-5",
        "spend": 0.01,
        "startTime": f"2026-12-20T10:{number:02}:00Z",
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "messages": "{}",
        "proxy_server_request": json.dumps(request or {}),
        "response": json.dumps({"choices": [{"message": assistant(reply)}]} if request else {}),
        **more,
    }


def turn(number, **more):
    return spend_row(number, {"messages": chat(number)}, f"answer {number}", **more)


def read(row):
    return read_litellm(row, Identities())


def conversation_sizes():
    return sorted(Conversation.objects.values_list("call_count", flat=True))


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1)])
def test_an_id_made_up_for_each_call_splits_no_conversation(record, order):
    record(*map(turn, order))
    assert conversation_sizes() == [3]


def test_a_random_id_that_rows_share_is_a_session(record):
    shared = str(uuid.UUID(int=7))
    record(spend_row(1, session_id=shared), spend_row(2, session_id=shared), spend_row(3))
    assert conversation_sizes() == [1, 2]
    assert Conversation.objects.get(call_count=2).name == shared


def test_the_apps_own_ids_keep_alike_conversations_apart(record):
    rows = [turn(1), turn(2)]
    for row in rows:
        row["metadata"] = {"requester_metadata": {"session_id": row["session_id"]}}
    record(*rows)
    assert conversation_sizes() == [1, 1]


def test_reading_threaded_rows_again_adds_nothing(record):
    record(turn(1), turn(2))
    record(turn(1), turn(2))
    assert conversation_sizes() == [2]


@pytest.mark.parametrize(
    "fields",
    [
        {"call_type": "aresponses", "request": {"input": "Hi", "instructions": "Be brief."}},
        {
            "call_type": "aresponses",
            "request": {"input": [user("Hi")], "instructions": "Be brief."},
        },
        {
            "call_type": "aresponses",
            "request": {"instructions": "Be brief."},
            "messages": [system(), user("Hi")],
        },
        {
            "call_type": "anthropic_messages",
            "request": {"system": "Be brief.", "messages": [user("Hi")]},
        },
        {
            "call_type": "anthropic_messages",
            "request": {"system": "Be brief."},
            "messages": [system(), user("Hi")],
        },
        {
            "call_type": "agenerate_content",
            "request": {
                "systemInstruction": {"parts": [{"text": "Be brief."}]},
                "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
            },
        },
    ],
)
def test_a_request_is_read_in_each_api(fields):
    messages = read(spend_row(**fields)).messages
    assert [(message.kind, *message.texts) for message in messages] == [
        ("system", "Be brief."),
        ("user", "Hi"),
        ("assistant", "Sure."),
    ]


def test_a_chained_response_continues_its_conversation(record):
    def responses_row(number, **request):
        body = {"object": "response", "id": f"resp_{number}", "output": [assistant("Sure.")]}
        request["input"] = f"question {number}"
        return spend_row(number, request, call_type="aresponses", response=body)

    record(responses_row(1), responses_row(2, previous_response_id="resp_1"))
    assert conversation_sizes() == [2]
    assert Call.objects.last().resent_tokens > 0


@pytest.mark.parametrize(
    "fields",
    [
        {"response": {"choices": [{"message": assistant("Sure.")}], "service_tier": "flex"}},
        {"request": {"messages": chat(1), "service_tier": "flex"}},
        {"model_parameters": {"service_tier": "flex"}},
        {"metadata": {"cost_breakdown": {"service_tier": "flex"}}},
    ],
)
def test_the_service_tier_is_found(record, fields):
    record(spend_row(**fields))
    assert Call.objects.get().cost_usd == Decimal("0.001125")  # Half of $1.25 and $10.


@pytest.mark.parametrize(
    "omission",
    [
        "... (litellm_truncated skipped 45000 chars) ...",
        "... (litellm_truncated skipped 45000 chars. Truncation is a DB storage safeguard. To "
        "increase the truncation limit, set `MAX_STRING_LENGTH_PROMPT_IN_DB` in your env.) ...",
        "... (truncated 45000 chars)",
    ],
)
def test_text_that_the_log_cut_out_keeps_its_size(omission):
    text = " word" * 500 + omission + " word" * 500
    message, _reply = read(spend_row(request={"messages": [user(text)]})).messages
    assert message.content_tokens == 10_000


def test_messages_that_a_logger_cut_off_are_flagged(record):
    cut = (
        "[{'role': 'user', 'con...truncated by litellm, this logger does not support large content"
    )
    record(spend_row(messages=cut))
    assert Call.objects.values_list("lost_messages", "input_tokens").get() == (True, 1000)


def test_a_redacted_request_is_no_request():
    row = spend_row(request={"input": "redacted-by-litellm"}, call_type="aresponses")
    assert read(row).calls[0].sent == 0


def test_the_providers_ids_are_found():
    wrapper = b"litellm:custom_llm_provider:openai;model_id:m;response_id:resp_abc"
    row = spend_row(
        request_id=f"resp_{base64.b64encode(wrapper).decode()}",
        hidden_params={"additional_headers": {"llm_provider-x-request-id": "req_1"}},
    )
    assert read(row).calls[0].provider_ids == ("resp_abc", "req_1")


def test_an_odd_time_of_ending_or_spend_loses_no_call(record):
    record(spend_row(endTime="n/a", completionStartTime=[], spend="n/a"))
    assert Call.objects.values_list("latency_ms", "cost_usd").get() == (None, Decimal("0.00225"))


COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100}
CACHED = COUNTS | {"prompt_tokens_details": {"cached_tokens": 600}}


@pytest.mark.parametrize(
    ("more", "cached"),
    [
        ({"metadata": {"usage_object": dict.fromkeys(COUNTS, 0)}}, 0),
        ({"response": {"choices": [], "usage": COUNTS}, "metadata": {"usage_object": CACHED}}, 600),
        ({"call_type": "allm_passthrough_route"}, 0),
        ({"status": "failure", "spend": 0.002}, 0),
    ],
    ids=["zeros", "the fuller usage", "passed through", "billed until it failed"],
)
def test_a_rows_counts_are_found_wherever_they_are(record, more, cached):
    record(
        {"request_id": "a", "call_type": "acompletion", "model": "gpt-5"} | TIMES | COUNTS | more
    )
    counts = Call.objects.values_list("input_tokens", "cache_read_tokens", "output_tokens")
    assert counts.get() == (1000, cached, 100)
