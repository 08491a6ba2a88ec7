import openai
import pytest

from ctxdash.gateway.additions import Addition, blamed_for
from tests.builders import sized, user
from tests.upstream import Raw, refusal

USAGE = {Addition.USAGE}
CACHE = {Addition.CACHE}
BODY = {
    "model": "m",
    "temperature": 3,
    "user": "ann",
    "messages": [{"role": "user", "content": "Hi", "timestamp": 1}],
}
SENT = BODY | {"stream_options": {"include_usage": True}, "prompt_cache_key": "k"}


def invalid(kind, *where, msg="Extra inputs are not permitted"):
    return [{"type": kind, "loc": ["body", *where], "msg": msg, "input": SENT}]


@pytest.mark.parametrize(
    ("message", "blamed"),
    [
        (invalid("extra_forbidden", "stream_options"), USAGE),
        ("Unrecognized request argument supplied: stream_options", USAGE),
        ("Unknown parameter: 'prompt_cache_key'.", CACHE),
        ("messages.0.content.0.cache_control: Extra inputs are not permitted", CACHE),
        ("The user message's content must be a string", CACHE),
        ("Extra inputs are not permitted", USAGE | CACHE),
        ("Bad Request", CACHE),
        ("API 调用参数有误，请检查文档。", CACHE),
        (invalid("extra_forbidden", "temperature"), set()),
        (invalid("missing", "max_tokens", msg="Field required"), set()),
        (str(invalid("missing", "max_tokens", msg="Field required")), set()),
        ("temperature is too high", set()),
        ("Unsupported parameter: 'temperature' is not supported with this model.", set()),
        ("Unrecognized request argument supplied: temperature", set()),
        ("messages.0.timestamp: Extra inputs are not permitted", set()),
        ("`tool_use` ids were found without `tool_result` blocks", set()),
        ("Invalid `signature` in `thinking` block", set()),
        ("Your credit balance is too low.", set()),
        ("prompt is too long: 9 tokens > 8 maximum", set()),
    ],
)
def test_what_an_error_blames(message, blamed):
    error = {"error": {"message": message, "type": "invalid_request_error"}}
    assert blamed_for(error, USAGE | CACHE, BODY) == blamed


def test_a_code_alone_can_say_that_it_is_something_else():
    assert not blamed_for({"error": {"code": "content_filter"}}, CACHE, BODY)
    assert blamed_for("", CACHE, BODY) == CACHE


def test_refused_stream_options_are_left_out_and_remembered(gateway, provider, admin_client):
    provider.script = [Raw({"detail": invalid("extra_forbidden", "stream_options")}, 422)]
    first = gateway.ask([user("Hi")], headers={"Idempotency-Key": "k"}, stream=True)
    assert list(first.parse())
    list(gateway.ask([user("Hi")], stream=True).parse())
    assert ["stream_options" in request for request in provider.requests] == [True, False, False]
    assert "Idempotency-Key" not in provider.headers[1]
    assert "refused the added stream_options" in first.headers["x-ctxdash-notice"]
    assert [call.status for call in gateway.calls(2)] == ["ok", "ok"]
    assert "An upstream refused stream_options" in admin_client.get("/").text


def test_both_are_withdrawn_and_only_the_one_named_is_remembered(gateway, provider):
    gateway.use("full", cache="auto")
    provider.script = [refusal(400, "Unknown parameter: 'prompt_cache_key'.")]
    for _ in range(2):
        list(gateway.ask([user("Hi")], stream=True).parse())
    added = [request.keys() - {"model", "messages", "stream"} for request in provider.requests]
    assert added == [{"stream_options", "prompt_cache_key"}, set(), {"stream_options"}]


@pytest.mark.parametrize(
    ("message", "options"),
    [("temperature is too high", None), ("Unknown field stream_options", {"include_usage": True})],
)
def test_a_refusal_of_the_apps_own_goes_once(gateway, provider, message, options):
    provider.script = [refusal(400, message)]
    with pytest.raises(openai.BadRequestError, match=message):
        gateway.ask([user("Hi")], stream=True, stream_options=options)
    assert len(provider.requests) == 1


def test_the_other_protocols_go_again_without_cache_fields(gateway, strict):
    gateway.use("full", cache="auto")
    strict.messages.takes_marks = strict.responses.takes_marks = False
    prompt = sized(1500)
    for _ in range(2):
        gateway.anthropic.messages.create(
            model="claude-sonnet-4-5",
            max_tokens=9,
            system=prompt,
            messages=[user("Hi")],
        )
        gateway.client.responses.create(model="gpt-5.6", instructions=prompt, input="Hi")
    for api in (strict.messages, strict.responses):
        assert [bool(exchange.refusal) for exchange in api.exchanges] == [True, False, False]
    assert strict.messages.exchanges[1].body["system"] == prompt
