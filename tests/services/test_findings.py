import pytest

from ctxdash.dashboard.tune.trial import try_policy
from ctxdash.services.findings import findings_of
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy
from tests.builders import (
    call,
    textbook_chat,
    usage,
)
from tests.findings.logs import claude_chat


def test_calls_without_messages_add_nothing_to_a_findings_worth(project, record):
    def worth():
        monthly = findings_of(Selection(project))
        return float(monthly.worth(monthly.findings[0]))

    record(textbook_chat(40, reported=True))
    alone = worth()
    record(
        call([], usage=usage(100_000))
        | {"request": None, "response": {"model": "gpt-4o", "usage": usage(100_000)}}
    )
    assert worth() == pytest.approx(alone)


def undated(records):
    return [{key: value for key, value in each.items() if key != "timestamp"} for each in records]


def worths(project):
    monthly = findings_of(Selection(project))
    return {f.kind: (monthly.worth(f), monthly.undated_worth(f)) for f in monthly.findings}


def test_undated_calls_leave_a_monthly_figure_as_it_was(project, record):
    record(*claude_chat(caches="system"))
    alone, _undated = worths(project)["no_mark"]
    for number in range(60):  # Healthy, and so many that the leak is under 2% of the whole bill.
        record(*undated(claude_chat(f"old{number}", turns=3, system_tokens=40_000 + number)))
    assert worths(project)["no_mark"][0] == pytest.approx(alone)
    on_tune = try_policy(Selection(project), Policy("full", cache="auto")).monthly
    assert on_tune.saving == pytest.approx(alone)


def test_a_leak_in_undated_calls_is_given_once_and_not_by_the_month(project, record, admin_client):
    record(*claude_chat("healthy", turns=3), *undated(claude_chat(caches="nothing")))
    [(monthly, once)] = [pair for pair in worths(project).values() if pair[1]]
    assert monthly is None
    assert 0 < once < Selection(project).sums.spend
    page = admin_client.get("/findings/found/?period=all").text
    assert "Caching alone would have saved" in page
    assert "a month," not in page
