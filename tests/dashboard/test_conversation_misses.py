"""What a conversation's page says of its cache misses."""

import json
import re

import pytest

from ctxdash.store.models import Conversation
from tests.builders import textbook_chat
from tests.findings.logs import billed, claude_chat, request


def page_of(client, query="", **headers):
    return client.get(Conversation.objects.get().get_absolute_url() + query, **headers).text


def headline(page):
    return " ".join(re.search(r"<h1>(.*?)</h1>", page, re.DOTALL)[1].split())


def marked(page):
    return json.loads(re.search(r'id="calls-data"[^>]*>(.*?)</script>', page)[1])["misses"]


def test_dear_misses_open_the_page_and_are_marked_on_the_curve(record, admin_client):
    record(*claude_chat(turns=4, pause=10))
    page = page_of(admin_client)
    assert headline(page).startswith("3 calls paid again for their whole prompt: <em>$0.0363</em>")
    assert "Pauses of typically 10 minutes outlasted the cache." in page
    [series] = marked(page)
    assert (series["cause"], series["calls"]) == ("expired", [2, 3, 4])
    assert series["cost"] == pytest.approx([n * 3.45e-6 for n in (2503, 3503, 4503)], abs=1e-7)


def test_a_healthy_conversation_opens_with_its_growth(record, admin_client):
    record(*claude_chat(turns=4))
    page = page_of(admin_client)
    assert headline(page).startswith("Input went from")
    assert marked(page) == []
    assert "Why the cache missed" not in page


def test_a_cache_that_may_only_be_unlogged_is_listed_but_is_no_headline(record, admin_client):
    record(textbook_chat(40, reported=True))
    page = page_of(admin_client)
    assert headline(page).startswith("Input went from")
    assert "or the log leaves it out" in page


def test_the_inspector_gives_the_cause_and_points_at_the_message(record, admin_client):
    record(billed(request(1)), billed(request(2, salt=1), minute=30))
    inspector = page_of(admin_client, "?call=2", headers={"HX-Request": "true"})
    assert "at message 1, the system prompt" in inspector
    assert "Also: Expired in a pause" in inspector
    assert inspector.count("first difference") == 1
    assert "prefix changed" not in page_of(admin_client, "?call=1", headers={"HX-Request": "true"})


def test_a_miss_without_a_price_is_counted_in_tokens(record, admin_client):
    reads = enumerate([0, 2503, 0], 1)
    record(*(billed(request(n), read, model="shop-bot", minute=n) for n, read in reads))
    page = page_of(admin_client)
    assert marked(page)[0]["cost"] == [None]
    assert "tokens, unpriced" in page
