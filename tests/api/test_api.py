import json

import pytest
from django.db import OperationalError, connection

from ctxdash.services.projects import ensure_project, issue_key
from ctxdash.store.models import ApiKey, Call
from ctxdash.trim import Policy
from tests.builders import call, chat, textbook_chat, usage

RECORDS = [call(chat(1), "answer 1", id="a"), call(chat(2), id="b", minute=1)]


@pytest.fixture
def headers(project):
    return {"Authorization": f"Bearer {issue_key(ApiKey(project=project))}"}


@pytest.fixture
def post(client, headers):
    def send(body, content_type="application/json"):
        return client.post("/api/v1/calls", body, content_type=content_type, headers=headers)

    return send


@pytest.mark.parametrize("authorization", ["", "Bearer ", "Bearer ctx_wrong", "Basic eDp5"])
def test_a_key_is_needed_even_when_logged_in(admin_client, headers, authorization):
    sent = {"Authorization": authorization}
    assert (
        admin_client.post("/api/v1/calls", RECORDS, "application/json", headers=sent).status_code
        == 401
    )
    assert admin_client.get("/api/v1/policy", headers=sent).status_code == 401


def test_the_health_check_is_open(client):
    assert client.get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("body", "content_type", "calls"),
    [
        (json.dumps(RECORDS[0], indent=2), "application/json", 1),
        (json.dumps(RECORDS), "application/json", 2),
        ("\n".join(map(json.dumps, RECORDS)), "application/x-ndjson", 2),
        (json.dumps(textbook_chat(3)), "application/x-www-form-urlencoded", 3),
    ],
    ids=["one", "array", "ndjson", "curl's default type"],
)
def test_records_are_taken_once(post, body, content_type, calls):
    first, again = post(body, content_type), post(body, content_type)
    assert (first.status_code, first.json()["accepted"]) == (200, calls)
    assert (again.status_code, again.json()["duplicates"]) == (200, calls)
    assert Call.objects.count() == calls


def test_calls_with_nothing_to_identify_them_all_count(post):
    for _ in range(2):
        post({"response": {"model": "gpt-4o", "usage": usage(100)}})
    assert Call.objects.count() == 2


def test_good_lines_are_kept_beside_bad_ones(post):
    mixed = post(f"{json.dumps(RECORDS[0])}\nnot json")
    assert (mixed.status_code, mixed.json()["accepted"], mixed.json()["errors"][0]["line"]) == (
        207,
        1,
        2,
    )
    assert [post(body).status_code for body in ("not json", " ", "{}")] == [400, 400, 400]


def test_a_large_prompt_is_taken_and_a_body_past_the_limit_is_not(post, settings):
    large = call([{"role": "user", "content": "word " * 600_000}], usage=usage(600_000))
    assert post(large).status_code == 200
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1 << 20
    assert post(large).status_code == 413


def test_a_full_database_asks_for_a_retry(post):
    def full(execute, sql, *rest):
        if sql.startswith('INSERT INTO "store_call"'):
            raise OperationalError("database or disk is full")
        return execute(sql, *rest)

    with connection.execute_wrapper(full):
        assert post(RECORDS).status_code == 503
    assert post(RECORDS).json()["accepted"] == 2


def test_a_key_writes_to_its_own_project(post):
    ensure_project("other")
    post(RECORDS[0] | {"project": "other"})
    assert Call.objects.get().project.name == "default"


def test_the_policy_can_be_fetched(client, headers):
    fetched = client.get("/api/v1/policy", headers=headers).json()
    assert fetched == Policy().as_dict() | {"version": 1, "rollout": "shadow"}
