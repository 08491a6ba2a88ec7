import importlib
from datetime import timedelta
from decimal import Decimal

import pytest
from django.apps import apps
from django.utils import timezone

from ctxdash.services.costs import repricing
from ctxdash.store import rollups
from ctxdash.store.models import Call, Conversation, ModelAlias, Repricing, Rollup
from ctxdash.store.models.rollups import DAY
from ctxdash.store.sums import dollars_of
from tests.builders import call, chat, usage
from tests.conftest import ROOT, everything_stored
from tests.services.costs.jobs import reprice, run_repricings
from tests.services.costs.test_price_modifiers import claude

EACH = Decimal("0.0035")


@pytest.fixture
def job(record, monkeypatch):
    """Waits to price five conversations, two at a time."""
    monkeypatch.setattr(repricing, "_AT_ONCE", 2)
    fields = {"model": "shop-bot", "usage": usage(1000, 100)}
    record(*(call(chat(1), conversation_id=f"c{n}", **fields) for n in range(5)))
    ModelAlias.objects.create(alias="shop-bot", model="gpt-4o")
    return repricing.queue_repricing(["shop-bot"])


def totals():
    """Gives the cost by the calls, the conversations and the rollups, which must be one figure."""
    days = Rollup.objects.filter(quarters=DAY)
    return {
        sum(each.cost_usd or 0 for each in Call.objects.all()),
        sum(each.cost_usd or 0 for each in Conversation.objects.all()),
        dollars_of(sum(each.spend_units for each in days)),
    }


def stop(done, total):
    raise RuntimeError


def test_it_reports_its_progress_and_keeps_every_total_true(job):
    seen = []
    repricing.run_repricing(job.pk, lambda done, total: seen.append((done, total, *totals())))
    assert seen == [(2, 5, 2 * EACH), (4, 5, 4 * EACH), (5, 5, 5 * EACH)]
    assert not repricing.outstanding().exists()


def test_running_it_twice_changes_nothing(job):
    run_repricings()
    repricing.run_repricing(job.pk)
    reprice({"shop-bot"})
    assert totals() == {5 * EACH}
    assert Rollup.objects.get(quarters=DAY).calls == 5


def test_one_that_failed_resumes_where_it_stopped(job):
    repricing.run_repricing(job.pk, stop)
    assert (repricing.outstanding().get().state, totals()) == ("failed", {2 * EACH})
    repricing.retry_failed()
    seen = []
    repricing.run_repricing(job.pk, lambda done, total: seen.append((done, total)))
    assert (seen, totals()) == ([(4, 5), (5, 5)], {5 * EACH})


def test_the_admins_request_only_queues_it(admin_client, record):
    record(call(chat(1), model="shop-bot", usage=usage(1000, 100)))
    admin_client.post("/admin/store/modelalias/add/", {"alias": "shop-bot", "model": "gpt-4o"})
    assert (Call.objects.get().cost_usd, Repricing.objects.get().names) == (None, ["shop-bot"])


def test_pages_show_it_until_it_is_done(admin_client, job):
    Repricing.objects.update(done=2, total=5)
    assert "2 of 5 conversations done" in admin_client.get("/").text
    Repricing.objects.update(done=0, heartbeat=timezone.now() - timedelta(minutes=1))
    assert "Waiting for a worker" in admin_client.get("/repricing/").text
    run_repricings()
    assert "have been repriced" in admin_client.get("/repricing/").text
    assert "repriced" not in admin_client.get("/").text


def test_a_command_finishes_it_before_it_gives_costs(command, job):
    assert command("export").out.count("0.0035") == 5


def test_an_advisors_new_price_reaches_the_calls_that_it_advised(record):
    advice = {"type": "advisor_message", "model": "sage", "input_tokens": 100_000}
    record(claude(iterations=[advice]))
    assert Call.objects.get().cost_usd is None
    ModelAlias.objects.create(alias="sage", model="claude-haiku-4-5")
    reprice({"sage"})
    assert totals() == {Decimal("0.85")}


def upgrade():
    [path] = (ROOT / "ctxdash/store/migrations").glob("*_price_details_and_repricing.py")
    importlib.import_module(f"ctxdash.store.migrations.{path.stem}").queue_correction(apps, None)


@pytest.mark.parametrize(
    ("more", "dollars"),
    [
        ({"speed": "fast"}, "1.5"),
        ({"inference_geo": "us"}, "0.825"),
        ({"server_tool_use": {"web_search_requests": 50}}, "1.25"),
    ],
)
def test_the_upgrade_corrects_stored_calls_from_their_raw_usage(record, more, dollars):
    record(claude())
    Call.objects.update(raw_usage=Call.objects.get().raw_usage | more)
    upgrade()
    run_repricings()
    assert totals() == {Decimal(dollars)}


def test_the_upgrade_prices_a_call_that_had_no_price(record):
    record(claude())
    unpriced = Call.objects.get()
    rollups.subtract([unpriced])
    unpriced.cost_usd = unpriced.resent_cost_usd = None
    unpriced.save()
    rollups.add([unpriced])
    upgrade()
    run_repricings()
    assert totals() == {Decimal("0.75")}


def test_a_new_database_has_nothing_to_correct(project):
    before = everything_stored()
    upgrade()
    assert everything_stored() == before
