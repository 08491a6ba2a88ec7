from datetime import timedelta
from decimal import Decimal

import openai
import pytest
from django.utils import timezone

from ctxdash.services import erasure, upkeep
from ctxdash.store.models import Call, Conversation
from ctxdash.store.selection import Selection
from tests.builders import textbook_chat
from tests.upstream import Raw, refusal

MODEL = "text-embedding-3-small"
USAGE = {"prompt_tokens": 5000, "total_tokens": 5000}


def vectors(usage=USAGE):
    return Raw({"data": [{"index": 0, "embedding": [0.5, 1.0]}], "model": MODEL, "usage": usage})


def embed(gateway, given="Two words", **more):
    return gateway.client.embeddings.create(model=MODEL, input=given, **more)


def test_embeddings_are_in_the_totals_and_in_no_conversation(gateway, provider, admin_client):
    provider.script = [vectors()] * 3
    for _ in range(3):
        answer = embed(gateway, extra_headers={"X-Conversation-Id": "chat"})
    assert (answer.data[0].embedding, provider.paths[0]) == ([0.5, 1.0], "/v1/embeddings")
    found = {(call.purpose, call.usage_source, call.cost_usd) for call in gateway.calls(3)}
    assert found == {("embedding", "reported", Decimal("0.0001"))}
    assert Selection(gateway.project, with_summaries=True).sums.spend == Decimal("0.0003")
    assert Selection(gateway.project).sums.calls == 0
    assert not Conversation.objects.exists()
    own_page = Conversation.with_tests.get().get_absolute_url()
    for page in ("/", "/conversations/", "/tune/", "/savings/", "/findings/", "/models/", own_page):
        assert admin_client.get(page).status_code == 200


def test_what_embeddings_cost_is_no_saving_still_to_be_had(gateway, provider, admin_client, record):
    gateway.use("window", 2, rollout=50)
    record(textbook_chat(20, reported=True), into=gateway.project)
    provider.script = [vectors({"prompt_tokens": 5_000_000})]
    embed(gateway)
    gateway.calls(21)
    card = admin_client.get("/policy-effect/", {"period": "all"})
    assert card.context["still_to_be_had"] == card.context["report"].saving > 0
    assert "These bills leave out $0.100 of embeddings" in card.text


@pytest.mark.parametrize(
    ("usage", "given", "expected"),
    [
        ({"total_tokens": 9}, "Two words", (9, "reported")),
        (None, ["Two words", "one"], (3, "estimated")),
        (None, [[1, 2, 3], [4]], (4, "estimated")),
    ],
)
def test_usage_is_read_or_estimated(gateway, provider, usage, given, expected):
    provider.script = [vectors(usage)]
    embed(gateway, given)
    [call] = gateway.calls(1)
    assert (call.input_tokens, call.usage_source, call.status) == (*expected, "ok")


def test_a_refused_one_costs_nothing(gateway, provider):
    provider.script = [refusal(429)]
    with pytest.raises(openai.RateLimitError):
        embed(gateway)
    assert [(call.status, call.cost_usd) for call in gateway.calls(1)] == [("error", 0)]


def test_erasure_and_retention_reach_them(gateway, provider):
    provider.script = [vectors()] * 2
    embed(gateway, user="ann")
    embed(gateway, user="bo")
    gateway.calls(2)
    erasure.erase_user(gateway.project, "ann")
    assert Call.objects.get().user == "bo"
    upkeep._prune_detail(gateway.project, timezone.now() + timedelta(days=1))
    assert not Conversation.with_tests.exists()
