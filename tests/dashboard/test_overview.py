from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from ctxdash.lib.numbers import money
from ctxdash.services.policies import activate
from ctxdash.services.projects import ensure_project
from ctxdash.services.tune import sweeps
from ctxdash.store.models import ModelAlias
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy, trim
from tests.builders import call, chat, failed_call, textbook_chat, usage
from tests.services.tune.logs import claude_agent

DAY = 24 * 60


@pytest.fixture
def overview(admin_client):
    return lambda **query: admin_client.get("/", query)


def figures(page):
    return {
        figure.label: (figure.value, figure.change, figure.tone)
        for figure in page.context["figures"]
    }


def test_an_empty_dashboard_says_how_to_fill_it(overview):
    assert "ctxdash import" in overview().text


def test_the_figures_of_the_worked_example(record, overview):
    record(textbook_chat(20, reported=True))
    page = overview()
    assert {label: value for label, (value, *_) in figures(page).items()} == {
        "Spend": "$0.186",
        "Resent history": "$0.119",
        "Input share": "94%",
        "Median input": "2,925",
        "Median output": "200",
        "Cache hit rate": "0%",
    }
    assert "64% of the $0.186 you spent" in page.text


def test_each_figure_is_set_against_the_previous_period(record, overview):
    record(
        call(chat(1), usage=usage(1000, 100, cost=2), minute=-DAY),
        call(chat(1), usage=usage(1500, 50, cached=750, cost=1)),
        failed_call(chat(1), minute=5),
    )
    shown = figures(overview(since="2026-03-01", until="2026-03-01"))
    assert shown["Spend"] == ("$1.00", "↓ 50%", "good")
    assert shown["Median input"] == ("1,500", "↑ 50%", "bad")
    assert shown["Cache hit rate"] == ("50%", "↑ 50.0 pt", "good")


def test_it_opens_on_recent_days_or_else_on_the_last_that_have_data(record, overview):
    record(textbook_chat(2, start=datetime(2024, 5, 6, tzinfo=UTC)))
    assert str(overview().context["filters"].period) == "6 May 2024"
    for name, year, month in (("spring", 2024, 2), ("long ago", 2021, 1)):
        record(textbook_chat(2, name=name, start=datetime(year, month, 6, tzinfo=UTC)))
    assert str(overview().context["filters"].period) == "6 Feb 2024 – 6 May 2024"
    record(textbook_chat(3, name="new", start=timezone.now() - timedelta(days=3)))
    page = overview()
    assert (page.context["filters"].period.key, page.context["totals"].calls) == ("30d", 3)
    assert "6 calls at other times" in page.text


def test_days_follow_the_time_zone_and_add_up(record, overview, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    record(
        *(call(chat(1), usage=usage(9, cost=cost), minute=m) for cost, m in ((1, 210), (2, 270)))
    )
    chart = overview(since="2026-03-01", until="2026-03-03").context["spend_chart"]
    assert list(zip(chart["starts"], chart["rest"], strict=True)) == [
        ("2026-03-01 00:00", 1), ("2026-03-02 00:00", 2), ("2026-03-03 00:00", 0),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("since", "unit"), [("2026-03-01", "hour"), ("2025-06-01", "week"), ("2020-01-01", "month")]
)
def test_the_chart_adds_up_to_the_spend_at_any_scale(record, overview, since, unit):
    record(textbook_chat(20, reported=True))
    chart = overview(since=since, until="2026-03-01").context["spend_chart"]
    assert (chart["unit"], len(chart["starts"])) == (unit, len(set(chart["starts"])))
    assert sum(chart["rest"] + chart["resent"]) == pytest.approx(0.18625)


def test_input_by_turn_has_a_median_and_a_90th_percentile(record, overview):
    record(*(call(chat(1), usage=usage(100 * n), minute=n) for n in range(1, 12)))
    chart = overview().context["turn_chart"]
    assert (chart["turn"], chart["median"], chart["p90"]) == ([1], [600], [1000])


def test_estimated_and_unpriced_calls_are_owned_up_to(record, overview):
    record(textbook_chat(2), textbook_chat(3, model="shop-bot", name="other", reported=True))
    text = overview().text
    assert "2 calls came without usage" in text
    assert "3 calls unpriced" in text
    assert "modelprice/add/?model=shop-bot" in text
    assert figures(overview(model="shop-bot"))["Spend"][0] == "unpriced"


def test_real_traffic_comes_before_the_demo_and_never_mixes_with_it(record, overview):
    record(textbook_chat(5, start=timezone.now()), into=ensure_project("demo", synthetic=True))
    assert "Synthetic demo data" in overview().text
    record(textbook_chat(2))
    assert "Synthetic demo data" not in overview().text
    assert overview(period="all").context["totals"].calls == 2


@pytest.mark.parametrize(
    "query",
    [
        {"project": "nope"},
        {"period": "x"},
        {"since": "0001-01-01"},
        {"model": "a\x00"},
        {"model": "x"},
    ],
)
def test_a_bad_filter_is_explained(record, overview, query):
    record(textbook_chat(2))
    assert 'class="notice"' in overview(**query).text


def test_the_policys_effect_counts_the_period_but_remembers_what_came_before(record, admin_client):
    record(textbook_chat(20, start=datetime(2026, 2, 28, 23, 41, tzinfo=UTC)))
    page = admin_client.get("/policy-effect/", {"since": "2026-03-01"})
    report = page.context["report"]
    assert (report.total.calls, report.total.trimmed, report.total.tokens_before) == (1, 1, 5300)
    assert "fewer input tokens and saves $" in page.text


def test_without_requests_resent_history_is_unknown_and_not_zero(record, overview):
    record({"response": {"model": "gpt-4o", "usage": usage(100)}})
    assert figures(overview())["Resent history"][0] == "unknown"


@pytest.fixture
def card(admin_client):
    return lambda **query: admin_client.get("/policy-effect/", query)


def test_a_sample_is_scaled_to_the_spend_and_agrees_with_tune(
    record, project, card, admin_client, monkeypatch
):
    monkeypatch.setattr("ctxdash.services.tune.samples._MOST_CONVERSATIONS", 4)
    record(*(textbook_chat(14 + n, name=f"c{n}", reported=True) for n in range(10)))
    page = card()
    report = page.context["report"]
    assert "a sample of 4 of 10 conversations" in page.text
    assert report.cost_before == pytest.approx(Selection(project).sums.spend)
    assert f"saves {money(report.cost_before - report.cost_after)}" in page.text

    trial = admin_client.get("/tune/", headers={"HX-Request": "true", "HX-Target": "trial"})
    assert report.verdict in trial.text
    sweep = sweeps.start_sweep(Selection(project), "")
    sweeps.run_sweep(sweep.pk)
    [swept] = [each for each in sweep.figures() if each.policy == project.active.policy]
    assert swept.after.cost_usd == pytest.approx(float(report.cost_after))
    assert swept.after.input_tokens == report.total.tokens_after


def test_the_card_names_its_baseline_and_what_is_still_to_be_had(record, project, card):
    window = Policy("window", 2)
    activate(project, window, 50, "test")
    record(textbook_chat(20, reported=True))
    untouched = card()
    assert untouched.context["still_to_be_had"] == untouched.context["report"].saving
    assert "as billed; the baseline" in untouched.text

    history = textbook_chat(9, name="live")["messages"][:-1]
    sent = trim(history, window)
    live = {"side": "policy", "tokens_before": sent.tokens_before, "history": history}
    record(call(sent.messages, usage=usage(sent.tokens_after), conversation_id="live", trim=live))
    page = card()
    report, spent = page.context["report"], Selection(project).sums.spend
    assert report.cost_after < spent < report.cost_before
    assert page.context["still_to_be_had"] == spent - report.cost_after
    for amount in (report.cost_before, spent, report.cost_after):
        assert f"<b>{money(amount)}</b>" in page.text

    activate(project, window, 100, "test")
    assert "it is on for all traffic now" in card().text


def test_what_is_still_to_be_had_is_taken_at_the_dear_end(record, project, card):
    record(*claude_agent(dated=False))
    activate(project, Policy("full", cache="5m"), None, "test")
    page = card()
    report = page.context["report"]
    assert page.context["still_to_be_had"] == report.cost_before - report.cost_range[1]
    assert page.text.count("without timestamps") == 1


def test_the_card_quotes_tune_only_while_its_sweep_is_current(record, project, card, admin_client):
    record(textbook_chat(20))
    sweeps.run_sweep(sweeps.start_sweep(Selection(project), "").pk)
    sentence = admin_client.get("/tune/").context["recommendation"].sentence
    assert sentence in card().text
    ModelAlias.objects.create(alias="gpt-4o", model="gpt-4o-mini")
    assert "Tune, on" not in card().text


def test_the_link_to_tune_keeps_the_calls_that_the_overview_shows(record, project, overview, card):
    record(textbook_chat(2, start=datetime(2024, 5, 6, tzinfo=UTC)))
    record(textbook_chat(3, name="new", start=timezone.now() - timedelta(days=3)))
    assert 'href="/tune/?project=default&amp;period=30d"' in overview().text
    sweeps.run_sweep(sweeps.start_sweep(Selection(project), "").pk)
    assert "Tune, on" not in card().text
