import json
import signal
import threading
from decimal import Decimal

import pytest
from django.core.management import CommandError
from django.utils import timezone

from ctxdash.services import jobs
from ctxdash.services.recall import runs
from ctxdash.services.recall.results import Results
from ctxdash.services.recall.scenarios import suite_of
from ctxdash.store.models import Call, RecallRun, Reply, Upstream
from ctxdash.trim import Policy
from tests.builders import scenario, textbook_chat, write_lines
from tests.upstream import Raw, completion, refusal, repeats_ids

ASKING = ("--strategies", "window", "--model", "gpt-4o")
A_CALL = Decimal("0.0035")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(jobs.Lease, "sleep", lambda self, wait: seconds.append(wait))
    return seconds


@pytest.fixture
def recall(command, tmp_path):
    def run(*flags, scenarios=None):
        file = write_lines(tmp_path / "scenarios.jsonl", *(scenarios or [scenario()]))
        answer = json.loads(command("recall", "--json", "--scenarios", file, *flags).out)
        return {row["strategy"]: row for row in answer["results"]}

    return run


def test_with_no_model_nothing_is_answered_and_nothing_is_called(recall, provider):
    rows = recall("--strategies", "window,layered")
    assert {name: (row["in_context"], row["answered"]) for name, row in rows.items()} == {
        "full": (True, None),
        "window": (False, None),
        "layered": (True, None),
    }
    assert provider.requests == []


def test_the_mark_judges_the_chosen_policies_or_else_the_active_one(recall, command):
    recall("--strategies", "window", "--max-turns", "30", "--min-pass", "1")
    command("policy", "set", "--strategy", "window")
    with pytest.raises(CommandError, match=r"window .* in context 0/1"):
        recall("--min-pass", "90%")


def test_each_outcome_is_kept_apart(recall, provider):
    provider.script = ["ACC-7731", "ACC-7731", "ACC-7731", "ACC-77310", "No idea.", refusal(500)]
    rows = recall(*ASKING)
    assert [a["outcome"] for a in rows["window"]["answers"]] == ["wrong", "not_told", "failed"]
    assert (rows["full"]["answered"], rows["window"]["answered"]) == (1, 0)
    assert rows["window"]["answers"][2] == {"outcome": "failed", "text": None, "fault": "HTTP 500"}
    assert provider.headers[0]["Authorization"] == "Bearer sk-FAKE-123"
    assert "FAKE" not in str([*Reply.objects.values(), *Call.objects.values()])


def test_what_the_control_fails_is_not_held_against_a_policy(recall, provider):
    hard = scenario(name="hard", plant="I like teal.", ask="Which colour?", expect=["teal"])
    flags = ("--strategies", "layered", "--model", "gpt-4o", "--min-pass", "1")
    row = recall(*flags, scenarios=[scenario(), hard])["layered"]
    assert (row["in_context"], row["answered"], row["control_failed"]) == (True, 0, True)
    with pytest.raises(CommandError, match="even with full history"):
        recall(*flags, scenarios=[hard])


def test_summaries_roll_through_the_model_and_are_charged(recall, provider):
    row = recall("--strategies", "summary", "--model", "gpt-4o", "--summary-model", "gpt-4o")[
        "summary"
    ]
    first, second = (request["messages"][1]["content"] for request in provider.requests[:2])
    assert "Our account ID" in first
    assert second.startswith("<previous_summary>\nACC-7731\n")
    assert "Our account ID" not in second
    assert row["cost_per_message_usd"] == pytest.approx(float(A_CALL + 2 * A_CALL / 21))


def test_test_calls_stay_out_of_production_figures(recall, provider, record, command, admin_client):
    record(textbook_chat(3, model="gpt-4o-mini"))
    before = command("replay", "--json").out
    recall(*ASKING)
    purposes = [json.loads(line)["purpose"] for line in command("export").out.splitlines()]
    assert (purposes.count("chat"), purposes.count("recall")) == (3, 6)
    assert command("replay", "--json").out == before
    assert "recall-" not in admin_client.get("/conversations/?period=all").text
    assert admin_client.get("/").context["filters"].models == ["gpt-4o-mini"]


def test_a_rate_limit_is_waited_out(recall, provider, waits):
    provider.script = [refusal(429), refusal(429, Retry_After="7"), refusal(429)]
    assert recall(*ASKING)["full"]["answered"] == 1
    assert (waits, len(provider.requests)) == ([1, 7, 4], 9)


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (refusal(401), "the key was refused"),
        (refusal(429), "rate limit"),
        (refusal(429, code="insufficient_quota"), "insufficient_quota"),
        (Raw(["<html>"]), "not a chat completion"),
        (Raw(completion("gpt-4o", None)), "gave no text"),
    ],
)
def test_a_hopeless_endpoint_stops_the_run_and_invents_nothing(
    recall, provider, capsys, response, reason
):
    provider.answer = lambda request: response
    with pytest.raises(CommandError, match=reason):
        recall(*ASKING)
    rows = json.loads(capsys.readouterr().out)["results"]
    assert [(row["in_context"], row["answered"]) for row in rows] == [(True, None), (False, None)]
    assert len(provider.requests) <= 7


def test_the_cap_holds_and_a_resumed_run_pays_only_for_the_rest(recall, provider):
    with pytest.raises(CommandError, match=r"spending cap of \$0.0350.*a higher --max-cost"):
        recall(*ASKING, "--repeats", "6", "--max-cost", "0.035")
    assert 0 < len(provider.requests) * A_CALL <= Decimal("0.035")
    assert (
        recall("--resume", RecallRun.objects.get().pk, "--max-cost", "1")["window"]["answered"] == 0
    )
    assert len(provider.requests) == 12


def test_a_cancelled_run_keeps_the_summary_that_was_on_its_way(project, provider, monkeypatch):
    fields = {"summary_model": "gpt-4o", "author": "test"}
    run = runs.start_run(runs.new_run(project, suite_of(project)[:1], [Policy()], **fields))
    expected = runs.estimate(run).calls
    with monkeypatch.context() as patch:
        patch.setattr(
            "ctxdash.services.spending.CappedCaller._check_cap",
            lambda *_: jobs.cancel(RecallRun, run.pk),
        )
        runs.run_recall(run.pk)
    assert (len(provider.requests), RecallRun.objects.get().state) == (1, "cancelled")
    runs.resume_run(run, None)
    runs.run_recall(run.pk)
    assert (len(provider.requests), RecallRun.objects.get().state) == (expected, "done")


def test_a_reasoning_model_is_asked_in_its_own_words(recall, provider):
    wrong_name = refusal(400, "Use 'max_completion_tokens' instead.")
    provider.answer = lambda request: (
        wrong_name if "max_tokens" in request else repeats_ids(request)
    )
    assert recall(*ASKING)["full"]["answered"] == 1


def test_a_model_needs_an_upstream_and_its_key(recall):
    with pytest.raises(CommandError, match="No upstream serves 'gpt-4o'"):
        recall(*ASKING)
    Upstream.objects.create(name="x", base_url="http://127.0.0.1:9/v1", key_variable="NO_API_KEY")
    with pytest.raises(CommandError, match="needs a key in the variable NO_API_KEY"):
        recall(*ASKING)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "line 2: not valid JSON"),
        (scenario(), "used twice"),
        (scenario(name="b", plant_at=21), "turn 21 is past"),
        (scenario(name="b", turns=10**9), "turns: .* 300"),
        (scenario(name="b", expect=[""]), "expect: "),
        (scenario(name="b", expect=None), "expect: Field required"),
        (scenario(name="b", language="fr"), "language: "),
        (scenario(name="b", forbid=["7731"]), "both expected and forbidden"),
    ],
)
def test_a_bad_scenario_is_named_and_nothing_runs(recall, line, cause):
    with pytest.raises(CommandError, match=cause):
        recall(scenarios=[scenario(), line])
    assert not RecallRun.objects.exists()


def test_a_scenario_as_people_type_it(recall):
    typed = scenario(language="English", turns="20", expect=7731, forbid=None)
    tidy = scenario(expect=["7731"])
    assert recall("--strategies", "window", scenarios=[typed]) == recall(
        "--strategies", "window", scenarios=[tidy]
    )


def test_a_thought_that_is_cut_off_is_no_answer(recall, provider):
    provider.answer = lambda request: "<think>The user said ACC-7731, or was it"
    rows = recall(*ASKING, "--repeats", "1")
    assert rows["full"]["answers"][0]["outcome"] == "failed"


def test_repeats_served_from_the_cache_do_not_lower_the_cost_a_message(recall, provider):
    cached = {"prompt_tokens": 1000, "completion_tokens": 100, "cached_tokens": 1000}
    provider.script = ["ACC-7731", *[Raw(completion("gpt-4o", "ACC-7731", cached))] * 2]
    assert recall(*ASKING)["full"]["cost_per_message_usd"] == float(A_CALL)


def test_a_control_that_overflows_does_not_stop_the_run(recall, provider):
    provider.script = [refusal(400, code="context_length_exceeded")] * 6
    assert recall(*ASKING, "--repeats", "6")["window"]["answered"] == 0


def test_a_run_is_not_resumed_while_its_worker_is_still_in_a_call(project):
    run = runs.start_run(runs.new_run(project, suite_of(project)[:1], [], author="a"))

    def cancel_and_resume(lease):
        jobs.cancel(RecallRun, run.pk)
        runs.resume_run(run, None)
        claims.append(jobs.claim(RecallRun, run.pk))

    claims = []
    jobs.claim(RecallRun, run.pk).carry_out(cancel_and_resume)
    assert claims == [None]
    assert jobs.claim(RecallRun, run.pk)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_signal_cancels_the_commands_run(recall, provider, monkeypatch, stop):
    def stop_before_the_third_call(*_):
        if len(provider.requests) == 2:
            assert signal.getsignal(stop) != signal.SIG_DFL
            signal.raise_signal(stop)

    before = signal.signal(stop, signal.SIG_DFL)
    with monkeypatch.context() as patch:
        patch.setattr(jobs.Lease, "write", stop_before_the_third_call)
        with pytest.raises(SystemExit) as exit:
            recall(*ASKING)
    assert signal.signal(stop, before) == signal.SIG_DFL
    run = RecallRun.objects.get()
    assert (exit.value.code, run.state) == (128 + stop, "cancelled")
    recall("--resume", run.pk)
    assert len(provider.requests) == 6


def killed_commands_run(project):
    run = runs.start_run(runs.new_run(project, suite_of(project)[:1], [], model="gpt-4o"))
    jobs.claim(RecallRun, run.pk, for_command=True)
    jobs.cancel_abandoned(RecallRun)
    assert RecallRun.objects.get().state == "running"
    RecallRun.objects.update(heartbeat=timezone.now() - 2 * jobs.STALE_AFTER)
    return run


def test_no_worker_takes_over_from_a_killed_command_until_a_person_resumes(project, provider):
    run = killed_commands_run(project)
    runs.run_recall(run.pk)
    jobs.cancel_abandoned(RecallRun)
    assert (provider.requests, RecallRun.objects.get().state) == ([], "cancelled")
    runs.resume_run(run, None)
    runs.run_recall(run.pk)
    assert (len(provider.requests), RecallRun.objects.get().state) == (3, "done")


def test_a_killed_command_is_resumed_with_no_server_running(project, recall, provider):
    recall("--resume", killed_commands_run(project).pk, "--max-cost", "2")
    assert RecallRun.objects.values_list("state", "cap_usd").get() == ("done", 2)


def test_the_timeout_is_a_setting(recall, provider, settings):
    settings.MODEL_TIMEOUT_SECONDS = 0.2
    given_up = threading.Event()
    provider.answer = lambda request: given_up.wait() and "Too late."
    answer = recall(*ASKING, "--repeats", "1")["full"]["answers"][0]
    given_up.set()
    assert answer["fault"] == "no answer in 0.2 seconds (CTXDASH_MODEL_TIMEOUT)"


def test_what_was_never_said_is_counted_apart_from_what_was_remembered(recall, provider):
    unsaid = scenario(name="unsaid", plant="", expect=[])
    provider.answer = lambda request: (
        "ACC-7731" if "ACC-7731" in str(request) else "You never told me."
    )
    recall(*ASKING, scenarios=[scenario(), unsaid])
    window = Results(RecallRun.objects.get()).columns[1]
    assert (window.answered, window.admitted) == ((0, 3), (3, 3))
    recall(*ASKING, "--min-pass", "1", scenarios=[unsaid])
    provider.script = ["No idea."] * 3 + ["It is Patel."] * 3
    with pytest.raises(CommandError, match="admitted 0/3"):
        recall(*ASKING, "--min-pass", "1", scenarios=[unsaid])


def test_the_cache_setting_makes_no_column_and_sends_no_mark(project, provider):
    policies = [Policy("window", cache=each) for each in ("auto", "off", "1h")]
    policies.append(Policy("full", cache="auto"))
    run = runs.new_run(project, suite_of(project)[:1], policies, model="claude-sonnet-4-5")
    runs.run_recall(runs.start_run(run).pk)
    assert run.policies == [Policy("full"), Policy("window")]
    assert len(provider.requests) == 6
    assert "cache" not in json.dumps(provider.requests)
