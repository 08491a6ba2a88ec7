"""OTLP's requests in JSON, with records shaped as the real programs send them."""

from datetime import timedelta

from tests.builders import START

TRACE = "5b8efff798038103d269b633813fc60c"


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes_of(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [typed(each) for each in value]}}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"doubleValue" if isinstance(value, float) else "stringValue": value}


def attributes_of(values):
    return [{"key": key, "value": typed(each)} for key, each in values.items() if each is not None]


def nanoseconds(second):
    return str(int(START.timestamp() + second) * 10**9)


def iso(second):
    return (START + timedelta(seconds=second)).isoformat()


def logs_request(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def traces_request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def claude_code_event(name="api_request", second=2, **changes):
    attributes = {
        "event.name": name,
        "event.timestamp": iso(second),
        "session.id": "session-1",
        "user.id": "install-1",
        "user.email": "someone@example.com",
        "model": "claude-sonnet-4-5",
        "input_tokens": 100,
        "output_tokens": 200,
        "cache_read_tokens": 40_000,
        "cache_creation_tokens": 1000,
        "cost_usd": 0.01905,
        "duration_ms": 2000,
        "request_id": f"req_011CVk8zT4mQw9XbR2dLp{second}",
        "query_source": "repl_main_thread",
    }
    return {"body": typed(f"claude_code.{name}"), "attributes": attributes_of(attributes | changes)}


def codex_event(name="sse_event", second=2, **changes):
    attributes = {
        "event.name": f"codex.{name}",
        "event.kind": "response.completed",
        "event.timestamp": iso(second),
        "conversation.id": "thread-of-codex",
        "user.email": "someone@example.com",
        "model": "gpt-5",
        "input_token_count": "10000",
        "output_token_count": "300",
        "cached_token_count": 8000,
        "reasoning_token_count": 100,
    }
    return {"eventName": "event lib.rs:12", "attributes": attributes_of(attributes | changes)}


def chat_span(number, tokens=(1000, 100), second=None, **more):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": tokens[0],
        "gen_ai.usage.output_tokens": tokens[1],
    }
    second = number if second is None else second
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "startTimeUnixNano": nanoseconds(second),
        "endTimeUnixNano": nanoseconds(second + 1),
        "attributes": attributes_of(attributes | more),
    }


def message_events(span_number, messages, reply):
    """The older GenAI events of one call: one for each message, and one for the reply."""
    bodies = [(f"gen_ai.{each['role']}.message", {"content": each["content"]}) for each in messages]
    bodies.append(("gen_ai.choice", {"index": 0, "message": {"content": reply}}))
    return [
        {
            "eventName": name,
            "traceId": TRACE,
            "spanId": f"{span_number:016x}",
            "timeUnixNano": str(int(nanoseconds(span_number)) + at),
            "body": typed(body),
        }
        for at, (name, body) in enumerate(bodies)
    ]
