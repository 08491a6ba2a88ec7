"""Which traffic gives each kind of finding, and what the finding then says."""

import pytest

from ctxdash.prompts.messages import REQUEST_OVERHEAD, read_messages
from ctxdash.prompts.tool_schemas import count_tools
from ctxdash.services.findings import findings_of
from ctxdash.store.models import Call
from ctxdash.store.selection import Selection
from tests.builders import (
    assistant,
    call,
    calls_tool,
    failed_call,
    result,
    sized,
    system,
    textbook_chat,
    usage,
    user,
)

PASSAGE = "The handbook says that leave carries over until March. " * 6


def talk(
    name="c",
    turns=4,
    prompt=lambda turn: sized(300),
    ask=lambda turn: sized(20, turn),
    cached=True,
    tools=None,
):
    history, previous = [], 0
    for turn in range(turns):
        history = [*history, user(ask(turn))]
        messages = [system(prompt(turn)), *history]
        tokens = (
            REQUEST_OVERHEAD + count_tools(tools) + sum(m.tokens for m in read_messages(messages))
        )
        record = call(
            messages,
            sized(20, 500 + turn),
            usage=usage(tokens, 20, previous * cached),
            minute=turn,
            conversation_id=name,
        )
        record["request"]["tools"] = tools
        yield record
        history, previous = [*history, assistant(sized(20, 500 + turn))], tokens


@pytest.fixture
def found(project, record):
    def run(*records):
        record(*records)
        return {finding.kind: finding for finding in findings_of(Selection(project)).findings}

    return run


def test_a_healthy_project_has_none(found, admin_client):
    assert (
        found(*(r for n in range(8) for r in talk(f"c{n}", prompt=lambda turn: sized(3000)))) == {}
    )
    assert "No leaks found." in admin_client.get("/findings/found/").text


def test_history_that_only_grows_leaves_its_figure_to_tune(found, admin_client):
    assert list(found(textbook_chat(40))) == ["history"]
    page = admin_client.get("/findings/found/").text
    # Tune would open on all time, which is another selection.
    assert "/tune/?project=default&amp;period=custom&amp;since=2026-03-01" in page
    assert "$" not in page
    assert "of the bill" not in page
    assert "outweigh" not in page


def test_a_long_uncached_system_prompt_is_priced_by_the_month(found, project):
    [leak] = found(*talk(turns=6, prompt=lambda turn: sized(3000), cached=False)).values()
    assert leak.dollars == pytest.approx(5 * 3000 * 1.25e-6)
    assert float(findings_of(Selection(project)).worth(leak)) == pytest.approx(30 * leak.dollars)
    project.long_system_prompt = 4000
    assert list(found()) == ["never_read"]


def test_unused_tools_are_named(found):
    tools = [{"type": "function", "function": {"name": "refund", "description": "word " * 200}}]
    leak = found(*(r for n in range(5) for r in talk(f"c{n}", tools=tools)))["tools"]
    assert "refund (used in 0 of 20 calls)" in leak.evidence
    assert len(leak.by_conversation) == 5


def test_chunks_have_a_band_and_a_saving(found):
    passages = "".join(f"<chunk>{PASSAGE}</chunk>" for _ in range(10))
    leak = found(*talk(turns=1, ask=lambda turn: passages + "When?"))["chunks"]
    parts = Call.objects.get().breakdown
    assert leak.tokens == pytest.approx(0.7 * parts.retrieved, rel=0.01)
    assert parts.new < 20


def test_a_large_result_that_is_no_longer_used(found):
    chat = textbook_chat(12)
    chat["messages"][2:2] = [calls_tool("x", name="search"), result("x", sized(5000))]
    leak = found(chat)["results"]
    assert leak.tokens == 6 * 5000
    assert "search" in leak.evidence


def test_a_changing_prefix_names_its_message(found):
    leak = found(*talk(turns=5, prompt=lambda turn: sized(1500, turn), cached=False))["prefix"]
    assert leak.evidence.startswith("4 calls missed the cache.")
    assert "at message 1, the system prompt" in leak.evidence


def test_conversations_at_the_limit(found):
    refused = failed_call([user("Hi")], 400) | {
        "response": {"error": {"message": "prompt is too long: 300 tokens > 200 maximum"}}
    }
    leak = found(refused, call([user("Long")], usage=usage(120_000)))["limit"]
    assert (
        leak.evidence
        == "1 conversation came within a fifth of the model's limit. 1 call overflowed it."
    )
    assert "far over" in leak.advice


def test_a_prefix_that_changes_between_lone_calls(found):
    lone = (r for n in range(6) for r in talk(f"c{n}", 1, lambda turn, n=n: sized(1800, n)))
    assert list(found(*lone)) == ["prefix"]


def test_short_chats_do_not_grow_without_bound(found):
    assert found(*talk(turns=12)) == {}
