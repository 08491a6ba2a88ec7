"""The real SDK, exporter and instrumentations, in a process of their own."""

import json
import subprocess
import sys

import pytest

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


@pytest.mark.parametrize(
    "module", ["opentelemetry.instrumentation.openai_v2", "openinference.instrumentation.openai"]
)
def test_an_instrumented_app_fills_a_conversation(provider, ctxdash, module):
    key = ctxdash.run("key", "create").out.strip()
    with ctxdash.serve() as server:
        variables = {
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": "x",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{server.url}/v1/traces",
            "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"Authorization=Bearer%20{key}",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
        }
        subprocess.run(
            [sys.executable, "-c", APP.format(module)], env=ctxdash.env | variables, check=True
        )
    rows = [json.loads(line) for line in ctxdash.run("export").out.splitlines()]
    assert [(row["turn"], row["input_tokens"], row["cost_usd"]) for row in rows] == [
        (n, 1000, 0.0035) for n in (1, 2, 3)
    ]
    assert len({row["conversation_id"] for row in rows}) == 1
    assert rows[2]["resent_tokens"] > rows[1]["resent_tokens"] > 0
