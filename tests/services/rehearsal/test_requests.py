"""What is sent: valid, redacted, and trimmed as the library would."""

import json

import pytest

from ctxdash.store.models import Message, Project, RehearsedCall, Toolset
from ctxdash.trim import STRATEGIES, Policy, trim
from tests.builders import assistant, call, result, system, user
from tests.conftest import everything_stored
from tests.services.rehearsal.scripted import TOOLS, calling, order_chat
from tests.upstream import refusal

ENDING = [assistant("Fine."), user("More."), assistant("Yes."), user("Go on."), assistant("Done.")]


def contents(request):
    return [message["content"] for message in request["messages"]]


def calls_in(request):
    calls = [c["function"] for m in request["messages"] for c in m.get("tool_calls", ())]
    return [(each["name"], json.loads(each["arguments"])) for each in calls]


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if Policy(name).spec.trims])
def test_the_trimmed_prompt_is_the_librarys_with_its_state_carried(
    keeps_text, record, rehearse, provider, strategy
):
    messages = [system()]
    for turn in range(16):
        messages += [user(f"Part {turn} is P-{turn}00." + " word" * 80), assistant(f"Noted {turn}")]
    record({"id": "long", "model": "gpt-4o", "messages": messages})
    policy = Policy(strategy, max_turns=2, summary_at=5, keep_steps=2, max_input_tokens=900)
    flags = f"--strategy {strategy} --max-turns 2 --summary-at 5 --max-input-tokens 900".split()
    flags += ["--keep-steps", "2"]
    expected = {}
    state = None
    for number in range(1, 17):
        trimmed = trim(messages[: 2 * number], policy, state, model="gpt-4o")
        state = trimmed.state
        expected[number] = trimmed.messages

    rehearse("--calls", "3", policy=flags)
    numbers = list(RehearsedCall.objects.values_list("number", flat=True))
    assert len(numbers) == 3
    assert [request["messages"] for request in provider.requests] == [
        prompt for n in numbers for prompt in (messages[: 2 * n], messages[: 2 * n], expected[n])
    ]


def test_only_redacted_text_is_sent_or_stored(chats, rehearse, provider):
    chats(1)
    Project.objects.update(redaction_patterns="Late")
    provider.script = ["Write to eve@example.org"]
    rehearse()
    full = provider.requests[0]
    assert contents(full)[1:4] == ["My order is OR-1000. I am [EMAIL]", None, "[PRIVATE]."]
    assert full["tools"][0]["function"] == TOOLS[0]["function"] | {
        "description": "Ask [EMAIL] before changing this."
    }
    assert "@example" not in json.dumps(provider.requests) + everything_stored()


def test_a_secret_in_arguments_or_in_a_schema_leaves_valid_json(
    keeps_text, record, rehearse, provider
):
    fields = {"password": {"type": "string", "default": "hunter2-x9"}}
    tools = [{"name": "log.in", "input_schema": {"type": "object", "properties": fields}}]
    opening = [user("Hi"), calling("log.in", phone=4155550123, note="a\nb"), result("a")]
    record({"id": "c", "tools": tools, "messages": opening + ENDING})
    assert rehearse()["failed_calls"] == 0
    assert calls_in(provider.requests[0]) == [("log_in", {"phone": "[PHONE]", "note": "a\nb"})]
    assert "hunter2" not in everything_stored()


def test_parallel_results_go_to_their_own_calls_and_a_call_with_none_gets_one(
    keeps_text, record, rehearse, provider
):
    uses = [{"type": "tool_use", "id": n, "name": "read", "input": {"file": n}} for n in "abc"]
    results = [{"type": "tool_result", "tool_use_id": n, "content": f"In {n}"} for n in "ca"]
    opening = [user("Hi"), assistant([{"type": "text", "text": "Look:"}, *uses]), user(results)]
    record({"id": "c", "messages": [*opening, assistant("Hm."), result("lost", "Stray"), *ENDING]})
    report = rehearse()
    assert report["failed_calls"] == 0
    full = provider.requests[0]["messages"]
    files = {c["id"]: json.loads(c["function"]["arguments"])["file"] for c in full[1]["tool_calls"]}
    answered = {files[m["tool_call_id"]]: m["content"] for m in full if m["role"] == "tool"}
    assert (full[1]["content"], answered["a"], answered["c"]) == ("Look:", "In a", "In c")
    assert "No result" in answered["b"]
    assert "no tool schemas were stored" in report["notes"][-1]


def test_rows_from_before_tool_use_was_kept_are_guessed_until_a_second_import(
    chats, rehearse, provider
):
    chats(1)
    Message.objects.update(tool_parts=None)
    Toolset.objects.update(schemas=None)
    assert len(rehearse()["notes"]) == 2
    guessed = provider.requests[0]
    assert calls_in(guessed) == [("track", {"order": "OR-1000"})]
    assert [tool["function"]["name"] for tool in guessed["tools"]] == ["refund", "track"]
    chats(1)
    assert rehearse()["notes"] == []
    assert provider.requests[3]["messages"] == guessed["messages"]
    assert "description" in provider.requests[3]["tools"][0]["function"]


def test_with_no_text_kept_no_schema_is_stored(record):
    record(order_chat(0))
    assert "before changing this" not in everything_stored()
    assert not Message.objects.filter(tool_parts__isnull=False).exists()


def test_a_call_that_was_trimmed_live_is_rehearsed_only_with_its_full_history(
    keeps_text, record, rehearse, provider
):
    history = [user("It is OR-1234."), assistant("Hi."), user("So."), *ENDING[:-1]]
    sizes = {"tokens_before": 60, "tokens_after": 40}
    record(
        call(history[2:], conversation_id="whole", trim={"history": history, **sizes}),
        call(history[2:], conversation_id="cut", trim=sizes),
    )
    assert [each["conversation_id"] for each in rehearse()["disagreements"]] == ["whole"]
    assert provider.requests[0]["messages"] == history


def test_a_pattern_added_before_resuming_reaches_the_summary_and_the_judge(
    chats, rehearse, provider, command
):
    chats(1, small_talk=3)
    layered = ("--strategy", "layered", "--max-turns", "1", "--summary-at", "2")
    provider.script = ["It is Late.", refusal(500)]
    rehearse("--calls", "1", "--judge-model", "gpt-4o-mini", policy=layered)
    assert "Late" in json.dumps(RehearsedCall.objects.get().trimmed)
    Project.objects.update(redaction_patterns="Late")
    provider.requests.clear()
    command("rehearse", "--resume", "1")
    assert {request["model"] for request in provider.requests} == {"gpt-4o", "gpt-4o-mini"}
    assert "Late" not in json.dumps(provider.requests)
