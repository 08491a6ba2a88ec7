"""What a release stored opens under today's code with every figure unchanged, and carries on."""

import json

import pytest

from tests.release import figures
from tests.release.compare import differences
from tests.release.dump import read_table
from tests.release.installation import STORED_UPSTREAM_KEY, wait_for
from tests.release.live import Conversation
from tests.release.pages import open_page


@pytest.fixture(scope="module")
def browser(upgraded):
    with upgraded.browser() as browser:
        yield browser


def rows_of(release, table):
    return read_table(release.folder / "tables" / f"{table}.jsonl")[1]


def assert_same_table(pinned, today):
    """New columns may only follow the release's."""
    assert differences(pinned, today) == []
    assert list(today[0])[: len(pinned[0])] == list(pinned[0])


def test_the_fixture_has_a_row_in_every_table(release, upgraded):
    assert "store_call" in upgraded.tables_of_release
    assert [table for table in upgraded.tables_of_release if not rows_of(release, table)] == []


def test_exports_have_the_same_rows_and_columns(release, upgraded):
    pinned, today = release["exports"], figures.read_exports(upgraded, release["keys"])
    for row in [*pinned["csv"], *today["csv"]]:  # PostgreSQL reorders a JSON object's fields.
        row["raw_usage"] = json.loads(row["raw_usage"] or "null")
    assert_same_table(pinned["csv"], today["csv"])
    for project, rows in pinned["jsonl"].items():
        assert_same_table(rows, today["jsonl"][project])


def test_downloads_have_the_same_rows_and_columns(release, browser):
    today = figures.read_downloads(browser)
    for path, rows in release["downloads"].items():
        assert_same_table(rows, today[path])


def test_the_api_gives_the_same_answers_to_the_same_keys(release, upgraded):
    assert differences(release["api"], figures.read_api(upgraded, release["keys"])) == []


def test_replay_tune_and_the_recall_run_report_the_same(release, upgraded):
    assert differences(release["reports"], figures.read_reports(upgraded)) == []


def test_pages_show_the_same_costs_overflow_and_savings(release, browser):
    for path, groups in release["pages"]["numbers"].items():
        shown = open_page(browser, path).numbers
        for group in groups:
            rest = iter(shown)
            assert all(number in rest for number in group), f"{path} lacks {group}, in that order"


def test_each_prompt_has_the_same_parts(release, browser):
    pinned = release["pages"]["prompt_parts"]
    assert (
        differences(pinned, {path: open_page(browser, path).prompt_parts for path in pinned}) == []
    )


def test_the_stored_sweep_is_charted(release, browser):
    pinned = set(map(tuple, release["pages"]["sweep_points"]))
    assert pinned
    assert pinned <= open_page(browser, "/tune/?project=default").sweep_points


def test_kept_text_summaries_and_replies_can_be_read(release, browser):
    texts = {}
    for row in rows_of(release, "store_message"):
        if row["text"] and row["role"] == "user" and row["turn"] == 1:
            texts[row["text"]] = f"/messages/{row['id']}/"
    for row in rows_of(release, "store_summaryversion"):
        texts[row["text"]] = f"/conversations/{row['conversation_id']}/"
    for row in rows_of(release, "store_reply"):
        if not row["is_summary"]:
            texts[row["text"]] = f"/recall/{row['run_id']}/{row['scenario']}/{row['policy']}/"
    assert any("花生过敏" in text for text in texts)
    for text, path in texts.items():
        assert text in open_page(browser, path).text, path


def test_every_page_opens(release, browser):
    pages = ["", "conversations/", "findings/", "models/", "tune/", "recall/", "savings/"]
    pages += ["connect/", "recall/new/", "findings/found/", "policy-effect/"]
    paths = [f"/{page}?project={name}&period=all" for name in release["keys"] for page in pages]
    paths += ["/", "/recall/1/", "/savings/prediction/?project=shop", "/admin/auth/user/"]
    for row in rows_of(release, "store_conversation"):
        if not row["is_test"]:
            paths.append(f"/conversations/{row['id']}/")
    edited = ["project", "projectpolicy", "apikey", "upstream", "ownscenario"]
    for model in [*edited, "modelprice", "modelalias", "moneysettings"]:
        for row in rows_of(release, f"store_{model}"):
            paths.append(f"/admin/store/{model}/{row['id']}/change/")
    statuses = {path: browser.get(path).status_code for path in paths}
    assert {path: status for path, status in statuses.items() if status != 200} == {}


def test_importing_the_same_records_again_adds_nothing(release, upgraded):
    upgraded.run("import", release.folder / "records.jsonl", release.folder / "usage.csv")
    with upgraded.client(release["keys"]["default"]) as client:
        client.post("/v1/traces", json=release["spans"]).raise_for_status()
        totals = client.get("/api/v1/totals").json()
    assert differences(release["api"]["default"]["totals"], totals) == []
    pinned = release["exports"]["jsonl"]["default"]
    assert differences(pinned, figures.exported(upgraded, "default")) == []


# This adds calls to the release's projects, so it must stay last.
def test_live_conversations_carry_on_as_they_would_have(release, upgraded):
    [waiting] = [job for job in rows_of(release, "store_summaryjob") if job["state"] == "queued"]
    provider = upgraded.provider
    earlier = len(provider.requests)
    with upgraded.working():
        for name, live in release["live"].items():
            with upgraded.client(release["keys"][live["project"]]) as client:
                conversation = Conversation(client, provider, live["name"], live["history"])
                for at, turn in enumerate(live["turns"]):
                    wait_for_summaries(conversation, turn["summaries"])
                    gave = conversation.say(turn["line"])
                    assert differences(turn["gave"], gave, f"{name}/{at}") == []
                    assert gave["sent"] == turn["gave"]["sent"]

    asked_first = json.dumps(provider.requests[earlier]["messages"])
    for text in (waiting["previous"], waiting["transcript"]):
        assert json.dumps(text).strip('"') in asked_first
    keys_used = {headers["Authorization"] for headers in provider.headers[earlier:]}
    assert keys_used == {f"Bearer {STORED_UPSTREAM_KEY}"}


def wait_for_summaries(conversation, count):
    wait_for(lambda: conversation.count_calls("summary") >= count)
