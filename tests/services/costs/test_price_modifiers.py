"""What changes a price, from a log to the stored cost. The figures are from the vendors' tables."""

from decimal import Decimal

import pytest

from ctxdash.services.costs.price_book import PriceBook
from ctxdash.store.models import Call, Conversation, ModelPrice
from tests.builders import assistant, user

DECEMBER = "2026-12-20T10:00:00Z"
MARCH = {"timestamp": "2026-03-01T10:00:00Z"}


def claude(model="claude-opus-4-8", asked=None, **usage):
    counts = {"input_tokens": 100_000, "output_tokens": 10_000}
    return {
        "timestamp": DECEMBER,
        "request": {"model": model, "messages": [user("Hi")], **(asked or {})},
        "response": {"type": "message", "content": "Hello", "usage": counts | usage},
    }


def chat(model, asked=None, served=None, **usage):
    counts = {"prompt_tokens": 100_000, "completion_tokens": 10_000}
    response = {"choices": [{"message": assistant("Hello")}], "usage": counts | usage}
    return claude(model, asked) | {"response": response | (served or {})}


def responses(*output, **more):
    usage = {"input_tokens": 100_000, "output_tokens": 10_000}
    body = {"object": "response", "output": output, "usage": usage, **more}
    return claude("gpt-5") | {"response": body}


def gemini(model, **usage):
    counts = {"promptTokenCount": 100_000, "candidatesTokenCount": 10_000}
    body = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts | usage}
    return claude(model) | {"response": body}


def search(action="search"):
    return {"type": "web_search_call", "status": "completed", "action": {"type": action}}


ADVICE = {"type": "advisor_message", "input_tokens": 100_000, "output_tokens": 10_000}
CASES = {
    "plain": (claude(), "0.75"),
    "fast mode": (claude(speed="fast"), "1.5"),
    "fast mode, only asked for": (claude(asked={"speed": "fast"}), "1.5"),
    "fast mode, refused": (claude(asked={"speed": "fast"}, speed="standard"), "0.75"),
    "inference in the US": (claude(inference_geo="us"), "0.825"),
    "inference anywhere": (claude(inference_geo="global"), "0.75"),
    "Anthropic's batch": (claude(service_tier="batch"), "0.375"),
    "Anthropic's searches": (claude(server_tool_use={"web_search_requests": 50}), "1.25"),
    "searches in a batch": (
        claude(service_tier="batch", server_tool_use={"web_search_requests": 50}),
        "0.875",
    ),
    "an advisor": (
        claude("claude-haiku-4-5", iterations=[ADVICE | {"model": "claude-opus-4-8"}]),
        "0.9",
    ),
    "flex": (chat("gpt-5", served={"service_tier": "flex"}), "0.1125"),
    "priority": (chat("gpt-5", served={"service_tier": "priority"}), "0.45"),
    "flex, before it was listed": (
        chat("gpt-5", served={"service_tier": "flex"}) | MARCH,
        "0.1125",
    ),
    "priority, before it was listed": (
        chat("gpt-5", served={"service_tier": "priority"}) | MARCH,
        "0.45",
    ),
    "flex, at an older price": (
        chat("o3", served={"service_tier": "flex"}) | {"timestamp": "2025-05-01T10:00:00Z"},
        "0.7",
    ),
    "Azure's batch": (
        chat("gpt-5", served={"service_tier": "batch"}) | {"provider": "azure"},
        "0.1125",
    ),
    "a batch of an older model": (claude("claude-sonnet-4-0", service_tier="batch"), "0.225"),
    "flex, only asked for": (chat("gpt-5", {"service_tier": "flex"}), "0.1125"),
    "priority, refused": (
        chat("gpt-5", {"service_tier": "priority"}, {"service_tier": "default"}),
        "0.225",
    ),
    "audio": (
        chat(
            "gpt-audio",
            prompt_tokens_details={"audio_tokens": 100_000},
            completion_tokens_details={"audio_tokens": 10_000},
        ),
        "3.84",
    ),
    "OpenAI's searches": (responses(search(), search(), search("open_page")), "0.245"),
    "OpenAI's searches, as reported": (
        responses(search(), tool_usage={"web_search": {"num_requests": 3}}),
        "0.255",
    ),
    "a search of files": (responses({"type": "file_search_call"}), "0.2275"),
    "Gemini's audio": (
        gemini(
            "gemini-2.5-flash", promptTokensDetails=[{"modality": "AUDIO", "tokenCount": 50_000}]
        )
        | {"timestamp": "2026-10-01T10:00:00Z"},
        "0.09",
    ),
    "writes given only by lifetime": (
        claude(
            cache_creation={"ephemeral_5m_input_tokens": 8000, "ephemeral_1h_input_tokens": 5000}
        ),
        "0.85",
    ),
    "the Realtime API's cache": (
        responses(
            usage={
                "input_tokens": 100_000,
                "input_token_details": {"cached_tokens": 80_000},
                "output_tokens": 0,
            }
        ),
        "0.035",
    ),
    "a count that is none": (claude(server_tool_use={"web_search_requests": "many"}), "0.75"),
}


@pytest.mark.parametrize(("logged", "dollars"), CASES.values(), ids=CASES)
def test_the_cost(record, logged, dollars):
    record(logged)
    assert Call.objects.get().cost_usd == Decimal(dollars)


@pytest.mark.parametrize(
    "usage", [{"serviceTier": "flex"}, {"trafficType": "ON_DEMAND_FLEX"}], ids=["Gemini", "Vertex"]
)
def test_googles_flex_costs_half(record, usage):
    record(gemini("gemini-4-argon"), gemini("gemini-4-argon", **usage))
    standard, flex = Call.objects.order_by("pk").values_list("cost_usd", flat=True)
    assert flex * 2 == standard


def test_a_streams_searches_are_counted_at_its_end(record):
    logged = claude()
    events = [
        {"type": "message_start", "message": logged.pop("response")},
        {"type": "message_delta", "usage": {"server_tool_use": {"web_search_requests": 2}}},
    ]
    record(logged | {"response_events": events})
    assert Call.objects.get().cost_usd == Decimal("0.77")


def test_searches_are_added_to_an_own_price_for_tokens(record):
    ModelPrice.objects.create(model="claude-opus-4-8", input_rate=1, output_rate=10)
    record(claude(server_tool_use={"web_search_requests": 50}))
    assert Call.objects.get().cost_usd == Decimal("0.7")


def test_searches_are_no_part_of_what_resent_history_cost(record):
    plain = claude(asked={"messages": [user("Hi"), assistant("Hello"), user("More")]})
    searching = claude(asked=plain["request"], server_tool_use={"web_search_requests": 50})
    record(plain | {"conversation_id": "a"}, searching | {"conversation_id": "b"})
    first, second = Call.objects.values_list("resent_cost_usd", flat=True)
    assert first == second > 0


def test_savings_sees_no_change_where_nothing_was_cut_or_cached(record):
    record(claude(speed="fast", server_tool_use={"web_search_requests": 50}))
    measures = Conversation.objects.get().measured
    assert measures.cost == measures.full_price == pytest.approx(2)


@pytest.mark.parametrize(
    ("logged", "unlisted"),
    [
        (chat("gpt-5", served={"service_tier": "priority"}) | {"provider": "azure"}, ["priority"]),
        (claude("claude-opus-4-6", speed="fast"), ["fast"]),
        (chat("gpt-4o", served={"service_tier": "flex"}), ["flex"]),
        (chat("gpt-5", served={"service_tier": "flex"}) | MARCH, []),
        (claude(speed="fast", service_tier="standard"), []),
    ],
)
def test_a_quote_names_the_terms_that_it_has_no_rates_for(record, logged, unlisted):
    record(logged)
    assert list(PriceBook().quote_call(Call.objects.get()).unpriced_terms) == unlisted


def test_a_calls_page_says_that_an_own_price_took_no_account_of_its_tier(record, admin_client):
    ModelPrice.objects.create(model="gpt-5", input_rate=1, output_rate=10)
    record(chat("gpt-5", served={"service_tier": "flex"}))
    call = Call.objects.get()
    assert call.cost_usd == Decimal("0.2")
    page = admin_client.get(f"/conversations/{call.conversation_id}/").text
    assert "No rates are known for <b>flex</b>" in page
