import json
from decimal import Decimal

import pytest

from ctxdash.store.models import Call
from tests.api.test_traces import span

DECEMBER = {"startTimeUnixNano": 1_797_760_800 * 10**9, "endTimeUnixNano": 1_797_760_802 * 10**9}
COUNTS = {"gen_ai.usage.input_tokens": 100_000, "gen_ai.usage.output_tokens": 10_000}
OPUS = "claude-opus-4-8"
ADVICE = {"type": "advisor_message", "model": "claude-haiku-4-5", "input_tokens": 100_000}


def output(**usage):
    counts = {"input_tokens": 100_000, "output_tokens": 10_000}
    return {"output.value": json.dumps({"type": "message", "content": [], "usage": counts | usage})}


@pytest.mark.parametrize(
    ("model", "attributes", "dollars"),
    [
        (OPUS, {}, "0.75"),
        (OPUS, output(speed="fast"), "1.5"),
        (OPUS, output(inference_geo="us"), "0.825"),
        (OPUS, output(server_tool_use={"web_search_requests": 50}), "1.25"),
        (OPUS, output(iterations=[ADVICE]), "0.85"),
        (OPUS, {"llm.invocation_parameters": '{"speed": "fast"}'}, "1.5"),
        (OPUS, {"input.value": '{"speed": "fast"}'} | output(speed="standard"), "0.75"),
        (OPUS, {"gen_ai.usage.details.web_search_requests": 50}, "1.25"),
        (OPUS, {"gen_ai.usage.service_tier": "batch"}, "0.375"),
        (OPUS, {"ai.telemetry.metadata.speed": "fast", "car.speed": "fast"}, "0.75"),
        ("gpt-5", {"openai.request.service_tier": "flex"}, "0.1125"),
        (
            "gpt-5",
            {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"},
            "0.225",
        ),
        (
            "gpt-5",
            {"output.value": '{"object": "response", "output": [{"type": "web_search_call"}]}'},
            "0.235",
        ),
        ("gpt-audio", {"llm.token_count.prompt_details.audio": 100_000}, "3.3"),
    ],
)
def test_a_span_is_priced_as_its_call_record_is(record, model, attributes, dollars):
    told = span(1, COUNTS | {"gen_ai.request.model": model} | attributes, **DECEMBER)
    record({"resourceSpans": [{"scopeSpans": [{"spans": [told]}]}]})
    assert Call.objects.get().cost_usd == Decimal(dollars)
