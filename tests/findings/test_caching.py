"""The findings about the cache: their order, their money, and that Tune says the same."""

import pytest

from ctxdash.dashboard.tune.trial import try_policy
from ctxdash.services.findings import findings_of
from ctxdash.services.tune.sweeps import run_sweep, start_sweep
from ctxdash.store.models import Call
from ctxdash.store.selection import Selection
from ctxdash.tune.recommendation import Recommendation
from tests.findings.logs import billed, claude_chat, request, size


@pytest.fixture
def found(project, record):
    def run(*records):
        record(*records)
        return {finding.kind: finding for finding in findings_of(Selection(project)).findings}

    return run


def tuned(project):
    sweep = start_sweep(Selection(project), "")
    run_sweep(sweep.pk)
    sweep.refresh_from_db()
    return Recommendation(sweep.figures())


def test_an_agent_that_caches_only_its_system_prompt_is_told_to_add_a_mark(found, project):
    findings = found(*claude_chat(turns=30, caches="system"))
    first = next(iter(findings.values()))
    assert first.title == "History isn't cached"
    assert first.advice.startswith("Add a cache mark on the last message")
    assert (first.policy.strategy, first.policy.cache) == ("full", "auto")


@pytest.mark.parametrize(
    ("chat", "kind"),
    [
        ({"caches": "system"}, "no_mark"),
        ({"pause": 10}, "expired"),
        ({"caches": "nothing", "system_tokens": 20_000}, "system"),
    ],
)
def test_the_saving_is_tunes_own(found, project, chat, kind):
    finding = found(*claude_chat(**chat))[kind]
    advice = tuned(project)
    assert finding.policy == advice.lossless.policy
    assert finding.dollars == pytest.approx(float(advice.saving(advice.lossless)))
    assert finding.forecast.startswith(advice.headline)
    monthly = try_policy(Selection(project), finding.policy).monthly
    assert findings_of(Selection(project)).worth(finding) == pytest.approx(monthly.saving)


def test_the_saving_is_tunes_own_for_a_sample_too(found, project, monkeypatch):
    monkeypatch.setattr("ctxdash.services.tune.samples._MOST_CONVERSATIONS", 3)
    chats = [claude_chat(f"c{turns}", turns, "system") for turns in range(5, 13)]
    finding = found(*(each for chat in chats for each in chat))["no_mark"]
    advice = tuned(project)
    a_day = findings_of(Selection(project)).worth(finding) / 30
    assert float(a_day) == pytest.approx(float(advice.saving(advice.lossless)))


def test_one_setting_that_mends_two_causes_is_counted_once(found, project, admin_client):
    findings = found(*claude_chat("a", 20, "system"), *claude_chat("b", pause=10))
    advice = tuned(project)
    about_the_cache = [each for each in findings.values() if each.is_about_the_cache]
    assert [each.kind for each in about_the_cache] == ["no_mark", "expired"]
    total = sum(each.dollars for each in about_the_cache)
    assert total == pytest.approx(float(advice.saving(advice.lossless)), rel=0.05)
    assert "Included above" in admin_client.get("/findings/found/").text


def test_an_uncached_system_prompt_and_its_history_share_the_misses(found):
    calls = [billed(request(n, 5000), model="gpt-4o", minute=n) for n in range(1, 8)]
    findings = found(*calls)
    resent = sum(each["response"]["usage"]["prompt_tokens"] for each in calls[:-1])
    assert findings["system"].dollars == pytest.approx(6 * 5000 * 1.25e-6)
    both = findings["system"].dollars + findings["never_read"].dollars
    assert both == pytest.approx(resent * 1.25e-6)


def test_causes_are_ranked_by_money_and_ahead_of_trimming(found):
    changing = [billed(request(n, 3000, n), model="gpt-4o", minute=n) for n in range(1, 31)]
    slow = [billed(request(n), model="gpt-4o", minute=90 * n, name="b") for n in range(1, 12)]
    findings = found(*changing, *slow)
    assert list(findings) == ["prefix", "expired", "history"]
    assert findings["history"].dollars > findings["expired"].dollars


def test_a_longer_lifetime_is_not_advised_for_pauses_that_outlast_it(found):
    finding = found(*claude_chat(turns=6, pause=120))["expired"]
    assert finding.forecast == "In a replay, no cache setting clearly lowers this bill."
    assert "Ask for the one-hour lifetime" not in finding.advice


def test_a_saving_that_is_had_already_is_no_finding(record, found):
    record(*claude_chat())
    Call.objects.update(was_marked=True)
    assert not any(finding.is_about_the_cache for finding in found().values())


def test_a_cache_of_whole_blocks_is_told_apart_from_one_that_misses(found):
    sizes = [0, *(size(request(n, 5000)) for n in range(1, 9))]
    calls = [
        billed(request(n, 5000), before // 4096 * 4096, model="gemini-2.5-pro", minute=n)
        for n, before in enumerate(sizes, 1)
    ]
    findings = found(*calls)
    assert "nothing to mend" in findings["stops_short"].advice
    assert "unexplained" not in findings
