import pytest

from ctxdash.services.tune import sweeps
from ctxdash.store.models import Conversation, Project, Sweep
from ctxdash.trim import Policy
from tests.builders import textbook_chat, usage
from tests.services.tune.test_tune import support_chat


@pytest.fixture(autouse=True)
def sent(monkeypatch):
    """The sweeps that were handed to the broker."""
    ids = []
    monkeypatch.setattr("ctxdash.dashboard.tune.views.send", lambda job: ids.append(job.pk))
    return ids


@pytest.fixture
def trial(admin_client):
    headers = {"HX-Request": "true", "HX-Target": "trial"}
    return lambda **query: admin_client.get("/tune/", query, headers=headers)


def test_an_empty_page_says_how_to_fill_it(admin_client):
    assert "ctxdash import" in admin_client.get("/tune/").text


def test_a_trial_shows_the_money_beside_the_facts(record, trial):
    Project.objects.update(keep_text=True)
    record(support_chat())
    page = trial(strategy="window", max_turns=2)
    report, shown = page.context["report"], page.context["trial"]
    assert shown.monthly.saving == pytest.approx(30 * report.saving)
    assert (shown.curves["after"][-1], shown.gainers[0].name) == (1050, "support")
    assert sum(row.amount for row in shown.bill[:-1]) == shown.bill[-1].amount
    assert "It keeps 0 of 1 reused fact" in page.text
    assert "<code>TH-48213</code> from turn 2, reused in turn 20" in page.text


def test_a_trial_follows_new_calls_and_the_filters(record, trial):
    record(support_chat())
    assert trial(strategy="full").context["report"].total.calls == 20
    record(textbook_chat(3, model="gpt-4o-mini"))
    assert trial(strategy="full").context["report"].total.calls == 23
    assert trial(strategy="full", model="gpt-4o-mini").context["report"].total.calls == 3


def test_a_link_to_a_conversation_brings_the_policy_on_trial(record, admin_client):
    record(support_chat())
    url = Conversation.objects.get().get_absolute_url()
    text = admin_client.get(url, {"strategy": "window", "max_turns": 2, "call": 20}).text
    assert "a policy on trial" in text
    assert "reuses 1 fact that the policy would drop" in text


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"strategy": "selective"}, "no text was kept"),
        ({"strategy": "budget"}, "no known input limit"),
        ({"strategy": "layered", "max_turns": 20}, "must be above MAX_TURNS"),
        ({"strategy": "window", "max_turns": "x"}, "MAX_TURNS: Enter a whole number"),
        ({"strategy": "magic"}, "Unknown strategy"),
    ],
)
def test_what_is_missing_or_wrong_is_said(record, trial, query, message):
    record(support_chat(model="shop-bot"))
    assert message in trial(**query).text


def test_calls_without_requests_are_said_to_be_too_little(record, trial):
    record({"response": {"model": "gpt-4o", "usage": usage(100)}})
    assert "logged without their requests" in trial().text


def test_from_a_sweep_to_an_active_policy(record, admin_client, sent):
    record(support_chat())
    assert "Reading the conversations" in admin_client.post("/tune/sweeps/", follow=True).text
    sweeps.run_sweep(*sent)
    assert admin_client.get(f"/tune/sweeps/{sent[0]}/").headers["HX-Refresh"] == "true"
    page = admin_client.get("/tune/")
    assert "Use layered (" in page.text
    assert len(page.context["scatter"]["active"]) == 1
    assert page.context["heat_maps"][0].rows[0][1][0].share < 0.7
    assert "Use window" in admin_client.get("/tune/", {"min_recall": 0}).text
    assert "recommendation" not in admin_client.get("/tune/", {"model": "gpt-4o"}).context

    admin_client.post("/tune/activate/", page.context["best_fields"])
    active = Project.objects.get().active
    assert (active.policy, active.rollout) == (page.context["best"], "on for all")


def test_a_running_sweep_shows_how_far_it_is(record, admin_client, sent):
    record(support_chat())
    admin_client.post("/tune/sweeps/")
    sweeps.run_sweep(*sent)
    Sweep.objects.update(state="running")
    sweep = Sweep.objects.get()
    sweep.points.last().delete()
    bar = f'max="{len(sweep.policies)}" value="{len(sweep.policies) - 1}"></progress>'
    for url in ("/tune/", f"/tune/sweeps/{sweep.pk}/"):
        assert bar in admin_client.get(url).text


def test_a_sweep_can_be_cancelled(record, admin_client, sent):
    record(support_chat())
    admin_client.post("/tune/sweeps/")
    assert "was cancelled" in admin_client.post(f"/tune/sweeps/{sent[0]}/cancel/", follow=True).text


def test_only_someone_who_may_edit_policies_can_act(record, client, django_user_model):
    record(support_chat())
    client.force_login(django_user_model.objects.create_user("viewer"))
    assert "Start a sweep" not in client.get("/tune/").text
    for url in ("/tune/sweeps/", "/tune/sweeps/1/cancel/", "/tune/activate/"):
        assert client.post(url, {"strategy": "full"}).status_code == 403
    assert (Project.objects.get().active.policy, Sweep.objects.count()) == (Policy(), 0)


def test_a_mistyped_project_activates_nothing_elsewhere(record, admin_client):
    record(support_chat())
    assert admin_client.post("/tune/activate/?project=x", {"strategy": "full"}).status_code == 404
