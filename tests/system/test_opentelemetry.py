"""The real SDK, exporter and instrumentations, in a process of their own."""

import json
import subprocess
import sys

import pytest

LATEST = "gen_ai_latest_experimental"
APP = """
from openai import OpenAI
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from {} import OpenAIInstrumentor

tracing = TracerProvider()
tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
OpenAIInstrumentor().instrument(tracer_provider=tracing)
history = [dict(role="system", content="Be brief.")]
for question in ("My ID is AB-1234.", "And now?", "Once more?"):
    history.append(dict(role="user", content=question))
    reply = OpenAI().chat.completions.create(model="gpt-4o", messages=history)
    history.append(dict(role="assistant", content=reply.choices[0].message.content))
tracing.shutdown()
"""
WITH_LOGS = """
from opentelemetry._logs import set_logger_provider
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import {0}

logs = LoggerProvider()
logs.add_log_record_processor({0}(OTLPLogExporter()))
set_logger_provider(logs)
"""


@pytest.mark.parametrize(
    "module", ["opentelemetry.instrumentation.openai_v2", "openinference.instrumentation.openai"]
)
def test_an_instrumented_app_fills_a_conversation(provider, ctxdash, module):
    run_and_check(provider, ctxdash, APP.format(module), LATEST, capture="span_only")


@pytest.mark.parametrize(
    ("processor", "conventions", "capture"),
    [
        ("SimpleLogRecordProcessor", "", "true"),  # An event a message, before the spans.
        ("BatchLogRecordProcessor", "", "true"),  # The same, as the app exits.
        ("BatchLogRecordProcessor", LATEST, "event_only"),
    ],
)
def test_messages_sent_as_events_fill_it_too(provider, ctxdash, processor, conventions, capture):
    app = WITH_LOGS.format(processor) + APP.format("opentelemetry.instrumentation.openai_v2")
    run_and_check(provider, ctxdash, app, conventions, capture)


def run_and_check(provider, ctxdash, app, conventions, capture):
    key = ctxdash.run("key", "create").out.strip()
    with ctxdash.serve() as server:
        variables = {
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": "x",
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{key}",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_SEMCONV_STABILITY_OPT_IN": conventions,
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": capture,
        }
        subprocess.run([sys.executable, "-c", app], env=ctxdash.env | variables, check=True)
    rows = [json.loads(line) for line in ctxdash.run("export").out.splitlines()]
    assert [(row["turn"], row["input_tokens"], row["cost_usd"]) for row in rows] == [
        (n, 1000, 0.0035) for n in (1, 2, 3)
    ]
    assert len({row["conversation_id"] for row in rows}) == 1
    assert rows[2]["resent_tokens"] > rows[1]["resent_tokens"] > 0
