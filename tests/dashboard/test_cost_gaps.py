from decimal import Decimal

from ctxdash.store.models import Call, ModelPrice
from tests.builders import call, chat, usage
from tests.formats.test_litellm import spend_row
from tests.services.costs.jobs import reprice


def gaps(client):
    page = client.get("/models/?period=all")
    return [(gap.model, gap.calls, gap.ours, gap.logged) for gap in page.context["gaps"]]


def test_a_wide_gap_is_shown_over_the_calls_that_have_both_costs(admin_client, record):
    record(
        call(chat(1), usage=usage(100_000, 0, cost=0.5)),
        call(chat(2), usage=usage(900_000, 0)),
        call(chat(3), model="gpt-4o-mini", usage=usage(100_000, 0, cost=0.016)),  # A margin.
        call(chat(4), model="shop-bot", usage=usage(100_000, 0, cost=0.5)),
    )
    assert gaps(admin_client) == [("gpt-4o", 1, Decimal("0.25"), Decimal("0.5"))]
    assert "+100%" in admin_client.get("/models/?period=all").text


def test_the_right_price_closes_the_gap_and_the_logs_cost_is_kept(admin_client, record):
    record(spend_row(spend=0.011))
    assert gaps(admin_client) == [("gpt-5", 1, Decimal("0.00225"), Decimal("0.011"))]
    price = ModelPrice.objects.create(model="gpt-5", input_rate=10, output_rate=10)
    reprice({"gpt-5"})
    assert (gaps(admin_client), Call.objects.get().cost_source) == ([], "custom")
    price.delete()
    reprice({"gpt-5"})
    assert gaps(admin_client) == [("gpt-5", 1, Decimal("0.00225"), Decimal("0.011"))]
