import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from ctxdash.recall import Scenario, play
from ctxdash.services.policies import activate
from ctxdash.services.recall import runs
from ctxdash.store.models import OwnScenario, Project, RecallRun
from ctxdash.trim import Policy
from tests.builders import scenario
from tests.services.tune.test_tune import support_chat

PLAN = {
    "scenarios": "lamp-refund",
    "policies": "strategy=window&max_turns=8",
    "repeats": 2,
    "cap": 1,
}


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(
        "ctxdash.dashboard.recall.actions.send", lambda run: runs.run_recall(run.pk)
    )


def finished_run(project, policy, **changes):
    scenarios = [Scenario.model_validate(scenario(**changes))]
    run = runs.start_run(runs.new_run(project, scenarios, [policy]))
    runs.run_recall(run.pk)
    return run


def test_an_empty_page_says_how_to_fill_it(admin_client):
    assert "ctxdash recall" in admin_client.get("/recall/").text


def test_a_run_starts_only_as_it_was_estimated(project, admin_client, provider):
    free = admin_client.post("/recall/new/", PLAN)
    assert "Free: no model" in free.text
    paid = admin_client.post(
        "/recall/new/", PLAN | {"model": "gpt-4o", "start": free.context["form"].signature}
    )
    assert (paid.context["estimate"].calls, provider.requests) == (4, [])
    assert 0.02 < paid.context["estimate"].cost < 0.05

    start = {"model": "gpt-4o", "start": paid.context["form"].signature}
    page = admin_client.post("/recall/new/", PLAN | start, follow=True)
    assert len(provider.requests) == 4
    assert "lost at turn 11" in page.text
    assert "the model's fault" in page.text


def test_a_regression_is_marked_against_the_run_before(project, admin_client):
    finished_run(project, Policy("window", 30))
    finished_run(project, Policy("window", 4))
    assert "1 regression" in admin_client.get("/recall/").text
    finished_run(project, Policy("window", 4), turns=21)
    assert "no cell in common" in admin_client.get("/recall/").text


def test_a_cell_shows_its_prompt_as_text(project, admin_client):
    run = finished_run(
        project, Policy("layered"), name="<i>n</i>", plant="<script>x</script> ID ACC-7731."
    )
    page = admin_client.get(f"/recall/{run.pk}/0/1/").text
    assert "user: &lt;script&gt;x&lt;/script&gt; ID ACC-7731." in page
    assert "<i>n" not in page + admin_client.get("/recall/").text
    assert admin_client.get(f"/recall/{run.pk}/0/2/").status_code == 404


def test_scenarios_come_from_a_file_whole_or_not_at_all(project, admin_client):
    def upload(text):
        file = SimpleUploadedFile("s.jsonl", text.encode("utf-8-sig"))
        return admin_client.post("/recall/scenarios/", {"file": file}, follow=True).text

    assert "Nothing was added: line 2" in upload(json.dumps(scenario()) + "\r\n{}")
    assert not OwnScenario.objects.exists()
    assert 'value="account"' in upload(json.dumps([scenario()], indent=2))


def test_a_scenario_is_written_and_edited_in_the_admin(project, admin_client):
    typed = scenario(project=project.pk, expect="ACC-7731\nnet 45 | 45 days", more='{"kind": "k"}')
    assert (
        "is past"
        in admin_client.post("/admin/store/ownscenario/add/", typed | {"plant_at": 99}).text
    )
    admin_client.post("/admin/store/ownscenario/add/", typed)
    saved = OwnScenario.objects.get()
    assert (saved.scenario.expect, saved.scenario.kind) == (
        (("ACC-7731",), ("net 45", "45 days")),
        "k",
    )
    assert (
        "net 45 | 45 days" in admin_client.get(f"/admin/store/ownscenario/{saved.pk}/change/").text
    )
    assert "already exists" in admin_client.post("/admin/store/ownscenario/add/", typed).text


def test_a_lost_fact_becomes_a_scenario_that_the_same_policy_fails(record, admin_client):
    Project.objects.update(keep_text=True)
    record(support_chat())
    [(loss, _)] = admin_client.get("/conversations/1/?strategy=window").context["inspected"][
        "losses"
    ]
    admin_client.post(f"/recall/scenarios/1/{loss.reply}/{loss.fact}/")
    made = OwnScenario.objects.get().scenario
    assert (made.plant, made.plant_at, made.turns) == ("It is order TH-48213.", 2, 19)
    assert "It is order ____." in made.ask
    assert [play(made, Policy(s)).in_context for s in ("window", "layered")] == [False, True]


def test_tune_warns_before_a_policy_that_forgets_more_or_drops_a_cap(project, admin_client):
    activate(project, Policy("layered", max_input_tokens=9000), 100, "test")
    assert "0 of 28" in admin_client.get("/tune/suite/?strategy=window").text
    page = admin_client.post("/tune/activate/", {"strategy": "window"}).text
    assert "does worse on the recall suite" in page
    assert "removes the cap MAX_INPUT_TOKENS" in page
    assert Project.objects.get().active.strategy == "layered"
    admin_client.post("/tune/activate/", {"strategy": "window", "anyway": ""})
    assert Project.objects.get().active.strategy == "window"


def test_a_viewer_reads_but_cannot_spend(project, client, django_user_model):
    run = finished_run(project, Policy("window"))
    assert client.get("/recall/").status_code == 302
    client.force_login(django_user_model.objects.create_user("viewer"))
    assert client.get("/recall/").status_code == 200
    for path in (
        "new/",
        "scenarios/",
        "scenarios/1/1/a/",
        f"{run.pk}/resume/",
        f"{run.pk}/cancel/",
    ):
        assert client.post(f"/recall/{path}", PLAN).status_code == 403
    assert RecallRun.objects.count() == 1
