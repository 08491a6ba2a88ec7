"""Reads an installation's figures, in the same way from the release and from today's code."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

from tests.release.compare import shape
from tests.release.models import CHAT_MODEL

# These follow from the forecast of caches, or are prose. Either may be corrected.
_FORECASTS = ("saved_on_tokens_usd", "cache_lost_usd", "top_share_of_saving", "notes")
_FILTERED_READS = [
    "calls?limit=2&after=3",
    "calls?conversation_id=agent&since=2026-03-01T13:02:00Z&until=2026-03-01T13:04:00Z",
    "calls?model=house-yuan&user=customer-2&limit=1",
    "conversations?user=customer-1",
    "conversations?limit=1&after=1&since=2026-03-01&until=2026-03-03",
    "conversations/中文",
    "totals?since=2026-03-02&until=2026-03-03",
    f"totals?model={CHAT_MODEL}",
    "totals?user=customer-1",
]


def exported(installation, project):
    return [
        json.loads(row) for row in installation.run("export", "--project", project).splitlines()
    ]


def read_exports(installation, projects):
    with ThreadPoolExecutor(2) as pool:
        table = pool.submit(installation.run, "export", "--format", "csv")
        rows = {name: pool.submit(exported, installation, name) for name in projects}
    return {
        "jsonl": {name: future.result() for name, future in rows.items()},
        "csv": read_csv(table.result()),
    }


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def read_downloads(browser):
    paths = ["/conversations/?csv=conversations", "/models/?csv=1"]
    return {
        path: read_csv(browser.get(f"{path}&project=default&period=all").raise_for_status().text)
        for path in paths
    }


def read_api(installation, keys):
    answers = {}
    for project, key in keys.items():
        paths = ["totals", "conversations", "calls?limit=5", "policy"]
        paths.append(f"policy?conversation_id=newcomer&model={CHAT_MODEL}")
        if project == "default":
            paths += _FILTERED_READS
        with installation.client(key) as client:
            answers[project] = {
                path: client.get(f"/api/v1/{path}").raise_for_status().json() for path in paths
            }
    return answers


def read_reports(installation):
    """Returns what `replay`, `tune` and `recall` print, without what may be corrected."""
    commands = {
        "window": "replay --strategy window --max-turns 1",
        "layered": "replay --strategy layered --max-turns 1 --summary-at 3 --model shop-bot",
        "tune": "tune --min-recall 0.9 --sample 5000",
        "recall": "recall --resume 1",  # It is done, so this only prints it.
    }

    def printed(command):
        return json.loads(installation.run(*command.split(), "--json"))

    with ThreadPoolExecutor(2) as pool:
        reports = dict(zip(commands, pool.map(printed, commands.values()), strict=True))
    return {
        "replay": {name: _settled_part(reports[name]) for name in ("window", "layered")},
        "tune": {
            "recommended": _any_policy(reports["tune"]["recommended"]),
            "frontier": _any_policy(reports["tune"]["frontier"][0]),
            "sentence": shape(reports["tune"]["sentence"]),
        },
        "recall": reports["recall"],
    }


def _settled_part(report):
    after = shape(report["after"]) | {"input_tokens": report["after"]["input_tokens"]}
    return report | {name: shape(report[name]) for name in _FORECASTS} | {"after": after}


def _any_policy(report):
    """Which policy wins may change, so this keeps the fields' names and the logged side."""
    names = {
        name: dict.fromkeys(value) if isinstance(value, dict) else None
        for name, value in report.items()
    }
    return names | {name: report[name] for name in ("before", "calls", "facts_needed")}
