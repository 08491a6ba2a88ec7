"""Figures from public logs. These skip where the logs are absent."""

import json
from decimal import Decimal

import pytest
from django.db.models import Sum

from ctxdash.store.models import Call, Conversation


@pytest.fixture
def load(command, real_logs):
    return lambda name: command("import", real_logs / name)


def total(column, **where):
    return Call.objects.filter(**where).aggregate(total=Sum(column))["total"]


def test_the_gemini_runs(load, command, admin_client):
    load("transcripts/coding_agent_gemini.jsonl")
    assert (Conversation.objects.count(), Call.objects.count()) == (23, 953)
    assert (total("input_tokens"), total("cache_read_tokens")) == (16_994_775, 14_361_965)
    assert Call.objects.filter(cost_source="reported").count() == 913
    assert round(total("cost_usd", cost_source="reported"), 4) == Decimal("10.5391")
    assert not Call.objects.filter(cost_usd=None).exists()

    full = json.loads(command("replay", "--strategy", "full", "--json").out)
    assert full["after"]["cost_usd"] == pytest.approx(float(total("cost_usd")), rel=0.01)
    command("policy", "set", "--strategy", "window", "--max-turns", "8")
    window = json.loads(command("replay", "--json").out)
    assert 0.25 < window["after"]["input_tokens"] / 16_994_775 < 0.33
    assert 1 < window["after"]["cost_usd"] / window["before"]["cost_usd"] < 1.1
    assert "72% fewer input tokens and saves nothing" in admin_client.get("/policy-effect/").text


def test_the_claude_conversation(load):
    load("transcripts/coding_agent_claude.jsonl")
    assert Call.objects.count() == 439
    columns = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    assert [total(column) for column in columns] == [47_526_750, 43_229_469, 4_296_232, 83_156]
    assert round(Conversation.objects.get().cost_usd, 2) == Decimal("30.33")


@pytest.mark.parametrize(
    ("name", "conversations", "calls", "is_priced"),
    [("airline_support", 100, 1381, True), ("travel_zh", 75, 914, False)],
)
def test_transcripts_without_usage(load, name, conversations, calls, is_priced):
    load(f"transcripts/{name}.jsonl")
    assert Conversation.objects.count() == conversations
    assert (
        Call.objects.filter(usage_source="estimated", cost_usd__isnull=not is_priced).count()
        == calls
    )


def test_every_recorded_call_imports_and_agrees_with_its_providers_total(load, real_logs):
    for path in (real_logs / "calls").iterdir():
        load(f"calls/{path.name}")
    assert Call.objects.count() == 1537
    checked = 0
    for call in Call.objects.filter(usage_source="reported"):
        for name in call.raw_usage.keys() & {"total_tokens", "totalTokens", "totalTokenCount"}:
            assert call.input_tokens + call.output_tokens == call.raw_usage[name]
            checked += 1
    assert checked > 1100


def test_the_labelled_usage_cases(record, real_logs):
    cases = [*map(json.loads, (real_logs / "labels/usage_cases.jsonl").read_bytes().splitlines())]
    assert record(*cases).added == 12
    for case in cases:
        assert Call.objects.values(*case["expect"]).get(external_id=case["id"]) == case["expect"]


@pytest.mark.parametrize(
    ("pattern", "calls", "tokens"),
    [("otlp/*", 9, 23_229), ("langfuse/*", 19, 1766), ("litellm/*", 2, 20), ("share*", 225, 0)],
)
def test_other_products_exports(command, real_logs, pattern, calls, tokens):
    for _ in range(2):
        command("import", *(real_logs / "exports").glob(pattern))
    assert Call.objects.count() == calls
    assert (total("input_tokens", usage_source="reported") or 0) == tokens


def test_the_airline_advice_names_the_fixed_part(load, admin_client):
    load("transcripts/airline_support.jsonl")
    page = admin_client.get("/findings/found/").text
    assert "system prompt and tools outweigh history" in page
    assert "send_certificate" in page


def test_tuning_the_gemini_runs(load, command):
    load("transcripts/coding_agent_gemini.jsonl")
    window = json.loads(command("replay", "--strategy", "window", "--json").out)
    assert window["calls_losing_opening"] == 746
    assert 0.8 < window["facts_kept"] / window["facts_needed"] < 0.9
    assert 0.74 < window["copied_kept"] / window["copied_needed"] < 0.76
    best = json.loads(command("tune", "--json").out)["recommended"]
    assert best["after"]["cost_usd"] <= 0.82 * best["before"]["cost_usd"]
    assert (
        best["after"]["cost_usd"] + best["rereads"]["cost_usd"] < 0.9 * best["before"]["cost_usd"]
    )
    assert best["copied_kept"] >= 0.95 * best["copied_needed"]
    assert best["facts_kept"] >= 0.99 * best["facts_needed"]
    assert best["calls_losing_opening"] == 0


def test_the_claude_agents_page_opens_with_its_rewrites(load, admin_client):
    load("transcripts/coding_agent_claude.jsonl")
    page = admin_client.get(Call.objects.first().conversation.get_absolute_url()).text
    assert "37 calls paid again for their whole prompt: <em>$14.21</em>, or 47%" in page
    assert "32 of 33 calls came as a user&#x27;s message began a new turn" in page
