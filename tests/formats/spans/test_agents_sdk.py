"""OpenAI's Agents SDK, as OpenInference traces it."""

import pytest

from ctxdash.store.models import Call, Conversation, Message
from tests.builders import sized
from tests.formats.spans.builders import export, span

INSTRUCTIONS, QUESTION, REPLY = 300, 100, 200  # Tokens, each with its frame.


def reply_item(turn):
    content = [{"type": "output_text", "text": sized(REPLY, turn)}]
    return {"type": "message", "role": "assistant", "content": content}


def question(turn):
    return {"role": "user", "content": sized(QUESTION, 100 + turn)}


def run(turn, items, **echoed):
    """One run of one call, which is a trace of its own."""
    options = {"id": f"resp_{turn}", "instructions": sized(INSTRUCTIONS), **echoed}
    reply = "llm.output_messages.0.message"
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o",
        "llm.token_count.prompt": 3 + INSTRUCTIONS + QUESTION + turn * (QUESTION + REPLY),
        "llm.token_count.completion": REPLY,
        "llm.invocation_parameters": options,
        "input.value": items,
        "output.value": {**options, "object": "response", "output": [reply_item(turn)]},
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.content": sized(INSTRUCTIONS),
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.content": items[-1]["content"],
        f"{reply}.role": "assistant",
        f"{reply}.content": sized(REPLY, turn),
        f"{reply}.contents.0.message_content.text": sized(REPLY, turn),
    }
    return export(span(turn + 1, attributes, trace=turn + 1))


def by_previous_id(turn):
    return run(turn, [question(turn)], previous_response_id=f"resp_{turn - 1}" if turn else None)


def by_conversation(turn):
    return run(turn, [question(turn)], conversation={"id": "conv_1"})


def by_resending(turn):
    earlier = [item for each in range(turn) for item in (question(each), reply_item(each))]
    return run(turn, [*earlier, question(turn)])


@pytest.mark.parametrize("make", [by_previous_id, by_conversation, by_resending])
def test_resent_tokens_are_the_earlier_questions_and_replies(record, make):
    for turn in range(4):
        record(make(turn))
    resent = list(Call.objects.values_list("resent_tokens", flat=True))
    assert resent == pytest.approx([0, 300, 600, 900], abs=3)
    assert (Conversation.objects.count(), Message.objects.count()) == (1, 9)


@pytest.mark.parametrize(("kind", "conversations"), [("group", 1), ("session", 1), ("run", 2)])
def test_one_group_is_one_conversation(record, kind, conversations):
    key = f"agents-sdk:{kind}:711430f6164e93803d93428bc1fab80f"
    record(*(run(turn, [question(turn)], prompt_cache_key=key) for turn in range(2)))
    assert Conversation.objects.count() == conversations
