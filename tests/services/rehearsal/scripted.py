"""Support chats whose last step needs their first message, and models to ask them of."""

import json
import random
import re

from tests.builders import assistant, result, system, user
from tests.upstream import Raw, completion, refusal

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Ask ops@example.com before changing this.",
            "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
        },
    }
    for name in ("refund", "track")
]
WINDOW = ("--strategy", "window", "--max-turns", "1")


def calling(name, call_id="a", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return assistant(None, tool_calls=[{"id": call_id, "type": "function", "function": function}])


def order_chat(number, small_talk=2):
    """The order is named in the first turn alone. A window of one turn drops it from the third."""
    messages = [system(), user(f"My order is OR-{1000 + number}. I am jo{number}@example.com")]
    messages += [calling("track", order=f"OR-{1000 + number}"), result("a", "Late.")]
    for turn in range(small_talk):
        messages += [assistant("I see. Anything else?"), user("Well" + ", hmm" * turn)]
    return {
        "id": f"chat-{number}",
        "model": "gpt-4o",
        "user": f"customer-{number}",
        "tools": TOOLS,
        "messages": [*messages, assistant("Done.")],
    }


def answering(request, message):
    body = completion(request["model"], None)
    body["choices"][0]["message"] = message
    return Raw(body)


def strictly(model):
    """Refuses what OpenAI refuses: unpaired calls and results, bad arguments, unknown fields."""

    def answer(request):
        waiting = set()
        for message in request["messages"]:
            if message.keys() - {"role", "content", "tool_calls", "tool_call_id"}:
                return refusal(400)
            if message["role"] == "tool" and message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
                continue
            calls = message.get("tool_calls", [])
            if waiting or message["role"] == "tool" or not (calls or message["content"]):
                return refusal(400)
            if calls and not request.get("tools"):
                return refusal(400)
            assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in calls)
            waiting = {call["id"] for call in calls}
        return refusal(400) if waiting else model(request)

    return answer


@strictly
def needs_the_order(request):
    if found := re.search(r"OR-\d+", json.dumps(request["messages"])):
        return answering(request, calling("refund", order=found[0]))
    return "Which order is it?"


def noisy(seed, slips=0.05):
    """Needs no history, words each answer anew, and now and then calls the other tool."""
    chance = random.Random(seed)

    @strictly
    def answer(request):
        message = calling("track" if chance.random() < slips else "refund", order="latest")
        return answering(request, message | {"content": f"Ticket {chance.random()} is open."})

    return answer
