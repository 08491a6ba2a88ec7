import pytest

from ctxdash.store.models import CacheRule
from tests.builders import textbook_chat
from tests.formats.spans.builders import export, span


@pytest.mark.parametrize(
    ("model", "kind", "limits"),
    [
        ("claude-haiku-4-5", "at marks", "from 4,096 tokens · 5 min or 1 h"),
        ("claude-sonnet-4-6", "at marks", "from 1,024–2,048 tokens · 5 min or 1 h"),
        ("gpt-5.6-sol", "at marks", "from 1,024 tokens · 30 min"),
        ("deepseek-chat", "by prefix", "from 64 tokens"),
        ("gpt-3.5-turbo", "no cache", ""),
    ],
)
def test_a_models_cache_rules_are_told_in_a_few_words(record, admin_client, model, kind, limits):
    record(textbook_chat(1, model=model))
    [row] = admin_client.get("/models/").context["rows"]
    assert (row.cache_kind, row.cache_limits) == (kind, limits)


def test_unknown_rules_lead_to_the_admin_and_then_show_what_was_entered(record, admin_client):
    record(textbook_chat(1, model="shop-bot"))
    text = admin_client.get("/models/").text
    assert "No price is known for this model." in text
    assert "unknown" in text.partition("cacherule/add/?model=shop-bot")[2].partition("</a>")[0]
    rule = CacheRule.objects.create(model="shop-bot", kind="prefix", minimum=256)
    text = admin_client.get("/models/").text
    assert f'cacherule/{rule.pk}/change/">by prefix</a>' in text
    assert "from 256 tokens" in text


@pytest.mark.parametrize(("model", "is_offered"), [("gpt-4o", False), ("shop-bot", True)])
def test_no_price_is_asked_for_where_only_the_usage_is_unknown(
    record, admin_client, model, is_offered
):
    record(export(span(1, {"gen_ai.request.model": model, "acme.tokens_sent": 1000})))
    for page in ("/models/", "/"):
        assert ("modelprice/add/" in admin_client.get(page).text) == is_offered
