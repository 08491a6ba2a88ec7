import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.core.management import CommandError
from django.utils import timezone

from ctxdash.replay import Report
from ctxdash.services import jobs
from ctxdash.services.tune import sweeps
from ctxdash.services.tune.samples import draw_sample, load_sample
from ctxdash.store.models import Message, ModelPrice, Project, Sweep, SweepPoint
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy
from tests.builders import assistant, calls_tool, result, sized, textbook_chat, user
from tests.services.costs.jobs import reprice


def recall_of(report):
    return report["facts_kept"] / report["facts_needed"]


def support_chat(name="support", turns=20, **options):
    transcript = textbook_chat(turns, name=name, **options)
    transcript["messages"][3] = user("It is order TH-48213.")
    transcript["messages"][-1]["content"] = "Order TH-48213 is on its way."
    return transcript


@pytest.fixture
def tune(command):
    return lambda *flags: json.loads(command("tune", "--json", *flags).out)


def test_it_recommends_the_cheapest_policy_above_the_floor(record, tune, command):
    record(support_chat())
    careful, careless = tune(), tune("--min-recall", "0")
    assert (careful["recommended"]["policy"]["strategy"], recall_of(careful["recommended"])) == (
        "layered",
        1,
    )
    assert careless["recommended"] == careless["frontier"][0] == careful["frontier"][0]
    costs, recalls = zip(
        *((p["after"]["cost_usd"], recall_of(p)) for p in careful["frontier"]), strict=True
    )
    assert (list(costs), list(recalls)) == (sorted(costs), sorted(set(recalls)))

    flags = command("tune").out.rpartition("ctxdash policy set")[2].split()
    replayed = json.loads(command("replay", *flags, "--json").out)
    assert replayed["after"] == careful["recommended"]["after"]


def test_it_says_so_when_full_history_is_best(record, tune):
    record(textbook_chat(2))
    answer = tune()
    assert answer["recommended"]["policy"]["strategy"] == "full"
    assert answer["sentence"].startswith("Full history is best")


def test_without_a_price_it_recommends_nothing(record, tune):
    record(support_chat(model="shop-bot"))
    assert tune()["recommended"]["policy"]["strategy"] == "full"
    assert "have a price" in tune()["sentence"]


def test_an_empty_project_gives_full_history(tune):
    assert tune()["recommended"]["calls"] == 0


@pytest.mark.parametrize("kind", ["tools", "commands"])
def test_it_never_recommends_dropping_an_agents_task(record, tune, kind):
    messages = [user(sized(900))]
    for turn in range(12):
        if kind == "tools":
            messages += [calls_tool("x"), result("x"), assistant(sized(99, turn)), user("go on")]
        else:
            messages += [assistant("```bash\nls\n```"), user(sized(99, turn))]
    record({"model": "gpt-4o", "messages": messages})
    answer = tune("--min-recall", "0")
    assert answer["recommended"]["policy"]["strategy"] == "layered"
    assert {point["calls_losing_opening"] for point in answer["frontier"]} == {0}


def test_a_large_project_is_sampled_and_its_interval_holds_the_truth(record, project):
    record(*(support_chat(f"c{n}", turns=3 + n % 9) for n in range(120)))
    selection, policy = Selection(project), Policy("window", max_turns=3)
    whole, sample = (
        load_sample(selection, draw_sample(selection, calls)).replay(policy)
        for calls in (9999, 300)
    )
    assert (whole.is_sample, sample.figures().sample.of) == (False, 120)
    assert 30 <= len(sample.conversations) < 60
    low, high = sample.bill_share_interval
    assert low < whole.cost_after / whole.cost_before < high < low + 0.15
    assert sample.recall_interval[0] < whole.recall < sample.recall_interval[1]


@pytest.fixture
def sweep(record, project):
    record(support_chat(turns=6))
    return sweeps.start_sweep(Selection(project), "")


@pytest.fixture
def at_the_tenth_policy(monkeypatch):
    def arrange(event):
        figures = Report.figures

        def interrupted(report):
            if SweepPoint.objects.count() == 9:
                monkeypatch.setattr(Report, "figures", figures)
                event()
            return figures(report)

        monkeypatch.setattr(Report, "figures", interrupted)

    return arrange


def test_a_sweep_gives_what_the_command_gives_and_is_safe_to_run_twice(sweep, project, tune):
    assert sweeps.start_sweep(Selection(project), "") == sweep
    for _ in range(2):
        sweeps.run_sweep(sweep.pk)
    sweep.refresh_from_db()
    assert (sweep.state, sweep.attempts, sweep.points.count()) == ("done", 1, len(sweep.policies))
    assert tune()["recommended"] in [point.report for point in sweep.points.all()]


def test_a_cancelled_sweep_stops(sweep, at_the_tenth_policy):
    at_the_tenth_policy(lambda: jobs.cancel(Sweep, sweep.pk))
    sweeps.run_sweep(sweep.pk)
    assert (Sweep.objects.get().state, SweepPoint.objects.count()) == ("cancelled", 9)


def test_a_sweep_that_is_taken_over_resumes_on_the_same_calls(sweep, record, at_the_tenth_policy):
    def another_worker():
        record(support_chat(turns=9))
        assert not jobs.waiting(Sweep).exists()
        Sweep.objects.update(heartbeat=timezone.now() - timedelta(minutes=1))
        sweeps.run_sweep(sweep.pk)

    at_the_tenth_policy(another_worker)
    sweeps.run_sweep(sweep.pk)
    sweep.refresh_from_db()
    assert (sweep.state, sweep.points.count()) == ("done", len(sweep.policies))
    assert {point.report["calls"] for point in sweep.points.all()} == {6}


def test_a_sweep_that_resumes_under_other_prices_starts_over(sweep, at_the_tenth_policy):
    def new_price_and_another_worker():
        ModelPrice.objects.create(model="gpt-4o", input_rate=100, output_rate=100)
        reprice({"gpt-4o"})
        Sweep.objects.update(heartbeat=timezone.now() - timedelta(minutes=1))
        sweeps.run_sweep(sweep.pk)

    at_the_tenth_policy(new_price_and_another_worker)
    sweeps.run_sweep(sweep.pk)
    sweep.refresh_from_db()
    assert sweeps.is_current(sweep)
    baselines = [figures.before.cost_usd for figures in sweep.figures()]
    assert baselines == [float(Selection(sweep.project).sums.spend)] * len(sweep.policies)


def test_a_fault_fails_the_sweep_readably(sweep, at_the_tenth_policy):
    at_the_tenth_policy(lambda: 1 / 0)
    sweeps.run_sweep(sweep.pk)
    assert Sweep.objects.values_list("state", "notices").get() == (
        "failed", ["ZeroDivisionError. The server's log has the details."],
    )  # fmt: skip


@pytest.fixture
def embedded(monkeypatch):
    """The texts that an OpenAI-compatible endpoint on loopback was asked for."""
    texts = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            batch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            texts.extend(batch)
            data = [{"index": at, "embedding": [len(text), 7.5]} for at, text in enumerate(batch)]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("CTXDASH_EMBEDDING_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("CTXDASH_EMBEDDING_MODEL", "small")
        yield texts
        server.shutdown()


def test_stored_text_is_embedded_once_and_only_redacted(record, project, embedded, tune):
    Project.objects.update(keep_text=True)
    transcript = support_chat(turns=5)
    transcript["messages"][1] = user("Write to a@example.com")
    record(transcript)
    tune(), tune()
    assert (len(embedded), embedded[0]) == (10, "Write to [EMAIL]")
    assert Message.objects.filter(embedding_model="small").count() == 10
    selection = Selection(project)
    assert load_sample(selection, draw_sample(selection)).conversations[0].has_vectors


def test_it_says_when_one_conversation_makes_the_saving(record, command):
    record(support_chat(), textbook_chat(2))
    assert "One conversation makes 100% of that saving" in command("tune").out


@pytest.mark.parametrize("name", ["tune", "replay"])
def test_a_model_narrows_the_calls_and_an_unknown_one_is_named(record, command, name):
    record(support_chat(), textbook_chat(2, model="gpt-4o-mini"))
    answer = json.loads(command(name, "--model", "gpt-4o-mini", "--json").out)
    assert answer.get("recommended", answer)["calls"] == 2
    with pytest.raises(CommandError, match="Models: gpt-4o, gpt-4o-mini"):
        command(name, "--model", "nope")


def test_a_sample_is_scaled_to_the_whole_bill(record, tune, command):
    record(*(textbook_chat(3 + n % 2, name=f"c{n}") for n in range(40)))
    sampled = tune("--sample", "10")["recommended"]
    assert sampled["sample"]["conversations"] == 30
    assert sampled["before"] == json.loads(command("replay", "--json").out)["before"]
