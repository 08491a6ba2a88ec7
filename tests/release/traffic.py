"""The invented traffic that `record.py` gives a release. The tests read it from the fixture."""

from tests import builders
from tests.builders import assistant, calls_tool, result, system, user
from tests.release.models import CHAT_MODEL

SYSTEM = system("You answer for a parcel shop. Be brief, and quote order numbers exactly.")
_TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]
_FILLER = "The depot sorts parcels overnight, and the vans leave in the morning. "

USAGE_TABLE = """id,timestamp,model,input_tokens,output_tokens,cost
row-1,2026-03-02T09:00:00Z,house-chat,1200,80,0.0042
row-2,2026-03-02T09:05:00Z,unlisted-model,900,60,
"""


def live_line(turn):
    """What the user says in a live conversation."""
    if turn == 1:
        return "Please track order ORD-7731. I am allergic to peanuts. Write to kim@example.com."
    if turn % 3 == 0:
        return f"包裹 PKG-{4400 + turn} 到哪里了？预算不能超过 {100 * turn} 元。"
    if turn == 4:
        return "As I said, the order is ORD-7731. Where is it?"
    return f"What about parcel PKG-{4400 + turn}? " + _FILLER * 2


def logged_records():
    return [_english_chat(), _chinese_chat(), *_agent_calls(), *_odd_calls()]


def erased_record():
    return builders.call([user("Forget me.")], model=CHAT_MODEL, conversation_id="erased")


def spans():
    """A model call beneath a span that is no call."""

    def span(number, parent, attributes):
        return {
            "traceId": "5b8efff798038103d269b633813fc60c",
            "spanId": f"{number:016x}",
            "parentSpanId": f"{parent:016x}" if parent else "",
            "startTimeUnixNano": str((1772366400 + number) * 10**9),
            "endTimeUnixNano": str((1772366405 - number) * 10**9),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }

    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": CHAT_MODEL,
        "gen_ai.conversation.id": "traced",
        "gen_ai.usage.input_tokens": "640",
        "gen_ai.usage.output_tokens": "32",
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span(1, 0, {}), span(2, 1, chat)]}]}]}


def _english_chat():
    messages = [SYSTEM]
    for turn in range(1, 11):
        question = f"And parcel PKG-{5500 + turn}?"
        reply = f"PKG-{5500 + turn} ships on day {turn}. " + _FILLER * 3
        if turn == 1:
            question = "My account is ACC-7731, and my address is kim@example.com."
        if turn in (5, 9):
            reply = "It is charged to ACC-7731. " + reply
        usage = builders.usage(75 * turn - 25, 55, cached=64 * (turn - 1))
        when = f"2026-03-01T12:{turn:02}:00Z"
        messages += [user(question), assistant(reply, timestamp=when, usage=usage)]
    names = {"id": "english", "user": "customer-1", "tags": ["web", "prompt:v2"]}
    return names | {"model": "shop-bot", "messages": messages}


def _chinese_chat():
    messages = []
    for turn in range(1, 7):
        question = "我的订单号是 ORD-8842，我对花生过敏。" if turn == 1 else f"第 {turn} 个包裹呢？"
        reply = "订单 ORD-8842 已经发货。" + "仓库夜间分拣，货车早上出发。" * 3
        messages += [user(question), assistant(reply, timestamp=f"2026-03-02T03:{turn:02}:00Z")]
    return {"id": "中文", "user": "customer-2", "model": "house-yuan", "messages": messages}


def _agent_calls():
    """Calls whose last prompt has every part but retrieved chunks and a summary."""
    history = [SYSTEM, user("Find parcel PKG-9001, and refund it.")]
    for step in range(1, 5):
        reply = calls_tool(f"call_{step}") if step < 3 else assistant("Refunded as REF-6001.")
        usage = builders.usage(
            170 * step, 30, 100 * (step - 1), completion_tokens_details={"reasoning_tokens": 7}
        )
        record = builders.call(list(history), model=CHAT_MODEL, usage=usage, minute=60 + step)
        record["request"]["tools"] = _TOOLS
        record["response"]["choices"][0]["message"] = reply
        times = {"latency_ms": 900 + step, "ttft_ms": 200 + step}
        yield record | times | {"id": f"agent-{step}", "conversation_id": "agent"}
        found = result(f"call_{step}", f"Refund REF-600{step} is open. " + _FILLER * 8)
        history += [reply, found if step < 3 else user("Thank you. Is there a fee for that?")]


def _odd_calls():
    hello = [user("Hello.")]
    too_long = builders.call(hello, model=CHAT_MODEL, minute=91, conversation_id="overflow")
    error = "input length and `max_tokens` exceed context limit: 7300 + 1500 > 8192"
    yield too_long | {"status": 400, "response": {"error": {"message": error}}}
    yield builders.call(hello, model=CHAT_MODEL, minute=90, conversation_id="overflow")
    yield builders.failed_call(hello, model=CHAT_MODEL, minute=92, conversation_id="=1+1")
    yield builders.call(hello, usage=builders.usage(9, 2), minute=93, conversation_id="listed")
    reported = builders.usage(9, 2, cost=0.00123)
    yield builders.call(hello, model=CHAT_MODEL, usage=reported, minute=94, conversation_id="paid")
