"""Makes a fixture with a release's own code: its stored rows, and the figures that it gave.

    git worktree add ../release COMMIT
    python -m tests.release.record ../release tests/release/v1

Run it once for each stored format, into a new folder, and add that format to `MIGRATIONS`
in conftest.py. Never run it again to make a test pass: a fixture stands for what users have.
This file alone may know the release's forms and markup.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from tests.builders import scenario, write_lines
from tests.release import figures, traffic
from tests.release.dump import load_dump, write_dump
from tests.release.installation import PASSWORD, Installation, submit, wait_for
from tests.release.live import Conversation
from tests.release.models import CHAT_MODEL, SUMMARY_MODEL, answer
from tests.release.pages import Page, numbers_in, open_page
from tests.upstream import running_provider

PROJECTS = ["default", "shop", "support"]
_SWEEP_STEP = 8  # Every eighth policy of the sweep is kept, so that the fixture stays small.
_NEXT_TURNS = 5


def main():
    parser = argparse.ArgumentParser(description="Pin a release.")
    parser.add_argument("checkout", type=Path, help="a checkout of the release")
    parser.add_argument("fixture", type=Path, help="the folder to make")
    options = parser.parse_args()
    checkout, fixture = options.checkout.resolve(), options.fixture.resolve()
    fixture.mkdir()
    with tempfile.TemporaryDirectory() as scratch, running_provider() as provider:
        provider.answer = answer
        first = Installation(checkout, Path(scratch, "first"), provider)
        keys, live = fill(first, fixture)
        with first.connect() as database:
            write_dump(database, fixture / "tables", provider.url)

        # The figures come from the dump, just as the tests' will.
        second = Installation(checkout, Path(scratch, "second"), provider)
        second.run("migrate")
        with second.connect() as database:
            load_dump(database, fixture / "tables", provider.url)
        pinned = read_everything(second, keys, live)
    for name, value in pinned.items():
        (fixture / f"{name}.json").write_text(as_text(value) + "\n", encoding="utf-8")


def fill(site, fixture):
    """Uses every feature that stores a row. Returns the API keys and the live conversations."""
    keys = {
        name: site.run("key", "create", "--name", "app", "--project", name).strip()
        for name in PROJECTS
    }
    user = ["--no-input", "--username", "admin", "--email", "admin@example.com"]
    site.run("createsuperuser", *user, DJANGO_SUPERUSER_PASSWORD=PASSWORD)
    with site.serving(), site.browser() as browser:
        configure(site, browser)
        with site.working():
            import_logs(site, browser, fixture, keys["default"])
            run_recall(site, browser)
            sweep(site, browser)
            shop = roll_out_layered(site, keys["shop"])
            support = start_summary(site, keys["support"])
        with site.client(keys["support"]) as client:
            last = Conversation(client, site.provider, support.name, support.history)
            last.say(traffic.live_line(7))  # With no worker, its summary job waits.
    assert scalar(site, "SELECT count(*) FROM store_summaryjob WHERE state = 'queued'") == 1
    live = {"summary": ("support", last), "layered": ("shop", shop["policy"])}
    return keys, live | {"holdout": ("shop", shop["holdout"])}


def configure(site, browser):
    def add(table, **fields):
        submit(browser, f"/admin/store/{table}/add/", **fields)

    add("moneysettings", currency="CNY", yuan_per_dollar="7.25")
    rates = {"input_rate": 30, "output_rate": 120, "cache_read_rate": 7.5}
    add("modelprice", model=CHAT_MODEL, input_limit=8192, **rates)
    add("modelprice", model=SUMMARY_MODEL, input_rate=1.5, output_rate=6, valid_from="2026-01-01")
    add("modelprice", model="house-yuan", currency="CNY", input_rate=80, output_rate=200)
    add("modelalias", alias="shop-bot", model=CHAT_MODEL)
    add(
        "upstream",
        name="house",
        base_url=site.provider.url,
        key_variable="STORED_API_KEY",
        model_patterns="house-*",
        asks_for_usage="on",
    )


def import_logs(site, browser, fixture, key):
    records = write_lines(fixture / "records.jsonl", *traffic.logged_records())
    erased = write_lines(site.folder / "erased.jsonl", traffic.erased_record())
    site.run("import", records, erased, "--keep-text")
    site.run("delete", "erased", "--yes")
    (fixture / "spans.json").write_text(json.dumps(traffic.spans()) + "\n")
    with site.client(key) as client:
        client.post("/v1/traces", json=traffic.spans()).raise_for_status()
    (fixture / "usage.csv").write_text(traffic.USAGE_TABLE)
    submit(browser, "/uploads/?project=default", {"file": ("usage.csv", traffic.USAGE_TABLE)})
    finish_jobs(site, "store_upload")


def run_recall(site, browser):
    """Runs a scenario from a file, and one made of a fact that a window would lose."""
    own = json.dumps(scenario(name="own account", turns=4))
    submit(browser, "/recall/scenarios/?project=default", {"file": ("own.jsonl", own)})
    page = browser.get(f"{page_of(site, 'english')}?strategy=window&max_turns=1&call=5")
    submit(browser, re.search(r'action="(/recall/scenarios/[^"]+)"', page.text)[1])

    path = "/recall/new/?project=default&strategy=summary&max_turns=1&summary_at=2"
    offered = re.findall(r'name="policies" value="([^"]+)"', browser.get(path).text)
    with site.connect() as database:
        names = [name for (name,) in database.execute("SELECT name FROM store_ownscenario")]
    form = {
        "scenarios": names,
        "policies": offered[1].replace("&amp;", "&"),  # The one in the path.
        "model": CHAT_MODEL,
        "summary_model": SUMMARY_MODEL,
        "repeats": 2,
        "cap": 5,
    }
    estimate = browser.post(path, data=form, headers={"X-CSRFToken": browser.cookies["csrftoken"]})
    submit(browser, path, start=re.search(r'name="start" value="(\w+)"', estimate.text)[1], **form)
    finish_jobs(site, "store_recallrun")


def sweep(site, browser):
    submit(browser, "/tune/sweeps/?project=default")
    finish_jobs(site, "store_sweep")
    policies = json.loads(scalar(site, "SELECT policies FROM store_sweep"))[::_SWEEP_STEP]
    with site.connect() as database, database:
        database.execute("UPDATE store_sweep SET policies = ?", [json.dumps(policies)])
        database.execute("DELETE FROM store_sweeppoint WHERE number % ?", [_SWEEP_STEP])
        database.execute("UPDATE store_sweeppoint SET number = number / ?", [_SWEEP_STEP])


def roll_out_layered(site, key):
    """Has two conversations on each side of a roll-out, and returns the longer of each."""
    policy = "--strategy layered --max-turns 1 --summary-at 3 --pin-pattern depot --rollout 50"
    site.run("policy", "set", "--project", "shop", *policy.split())
    longest = {}
    with site.client(key) as client:
        names = {"policy": [], "holdout": []}
        for name in (f"chat-{number}" for number in range(40)):
            names[client.get(f"/api/v1/policy?conversation_id={name}").json()["side"]].append(name)
        for side, lengths in (("policy", (2, 8)), ("holdout", (3, 5))):
            for name, turns in zip(names[side], lengths, strict=False):
                longest[side] = Conversation(client, site.provider, name, [traffic.SYSTEM])
                for turn in range(1, turns + 1):
                    # Only the sealed state remembers where the new task began.
                    headers = {"X-Ctxdash-Task-Finished": str(turn == 3), "X-Ctxdash-User": "kim"}
                    longest[side].say(traffic.live_line(turn), headers)
                    finish_jobs(site, "store_summaryjob")
    return longest


def start_summary(site, key):
    """Leaves a shadowed conversation, a fault, and a conversation that has one summary."""
    with site.client(key) as client:
        Conversation(client, site.provider, "shadowed", [traffic.SYSTEM]).say("Hello.")
        unreadable = {"model": CHAT_MODEL, "messages": ["no message"]}
        client.post("/v1/chat/completions", json=unreadable).raise_for_status()
        wait_for(lambda: scalar(site, "SELECT count(*) FROM store_fault"))
        policy = "--strategy summary --max-turns 1 --summary-at 3"
        site.run("policy", "set", "--project", "support", *policy.split())
        conversation = Conversation(client, site.provider, "summarised", [traffic.SYSTEM])
        for turn in range(1, 7):
            conversation.say(traffic.live_line(turn))
            finish_jobs(site, "store_summaryjob")
    return conversation


def read_everything(site, keys, live):
    with site.serving(), site.browser() as browser:
        pinned = {
            "keys": keys,
            "library": json.loads(site.python(Path(__file__).with_name("library.py"))),
            "exports": figures.read_exports(site, keys),
            "downloads": figures.read_downloads(browser),
            "api": figures.read_api(site, keys),
            "pages": read_pages(site, browser, live),
            "reports": figures.read_reports(site),
        }
        with site.working():
            pinned["live"] = {
                name: carry_on(site, keys, project, conversation)
                for name, (project, conversation) in live.items()
            }
    return pinned


def read_pages(site, browser, live):
    def picked(path, pattern):
        """Groups of numbers, which the tests look for in any wording and markup."""
        found = re.findall(pattern, browser.get(path).text, re.DOTALL)
        groups = [numbers for html in found if (numbers := numbers_in(Page(f"{html}<br>").text))]
        assert groups, path
        return groups

    savings_row = r'<th scope="row">[^<]*</th>(<td>[^<]*</td><td>[^<]*</td>)'
    patterns = {
        page_of(site, "english"): r"<dt>Cost</dt><dd>(.*?)</dd>",
        page_of(site, "overflow"): r"[\d,]+ tokens and [^<]*? Reserve",
        "/savings/?project=shop": savings_row,
        "/uploads/1/": r"<h1>(.*?)</h1>",
    }
    charted = ["english", "agent", *(conversation.name for _, conversation in live.values())]
    return {
        "numbers": {path: picked(path, pattern) for path, pattern in patterns.items()},
        "prompt_parts": {
            path: open_page(browser, path).prompt_parts
            for path in (page_of(site, name) for name in charted)
        },
        "sweep_points": sorted(open_page(browser, "/tune/?project=default").sweep_points),
    }


def carry_on(site, keys, project, begun):
    """Notes each next turn, with how many summaries had been written before it."""
    turns = []
    first = len(begun.history) // 2 + 1
    with site.client(keys[project]) as client:
        conversation = Conversation(client, site.provider, begun.name, begun.history)
        for line in map(traffic.live_line, range(first, first + _NEXT_TURNS)):
            finish_jobs(site, "store_summaryjob")
            summaries = conversation.count_calls("summary")
            turns.append({"summaries": summaries, "line": line, "gave": conversation.say(line)})
    return {"project": project, "name": begun.name, "history": begun.history, "turns": turns}


def scalar(site, sql, *values):
    with site.connect() as database:
        return database.execute(sql, values).fetchone()[0]


def page_of(site, conversation):
    pk = scalar(site, "SELECT id FROM store_conversation WHERE name = ?", conversation)
    return f"/conversations/{pk}/"


def finish_jobs(site, table):
    wait_for(lambda: not scalar(site, f"SELECT count(*) FROM {table} WHERE state != 'done'"))


def as_text(value, indent=""):
    """Writes JSON with about a record on each line."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) < 1000 or not isinstance(value, dict | list):
        return line
    inner = indent + " "
    if isinstance(value, list):
        items = ",\n".join(inner + as_text(item, inner) for item in value)
        return f"[\n{items}\n{indent}]"
    fields = ",\n".join(
        f"{inner}{as_text(name)}: {as_text(item, inner)}" for name, item in value.items()
    )
    return f"{{\n{fields}\n{indent}}}"


if __name__ == "__main__":
    main()
