"""Summaries, recall and rehearsals, on upstreams that don't speak Chat."""

import json
from decimal import Decimal

import pytest
from django.core.management import CommandError

from ctxdash.providers.apis import Api
from ctxdash.services import jobs
from ctxdash.services.own_calls import make_call
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Call, Project, RehearsalAnswer, Upstream
from ctxdash.trim import STRATEGIES, Policy
from tests.builders import assistant, result, scenario, system, user, write_lines
from tests.services.native_provider import (
    KEY,
    anthropic_error,
    anthropic_reply,
    native_provider,
    responses_reply,
)
from tests.services.rehearsal.scripted import TOOLS, WINDOW, calling, order_chat

CLAUDE = "claude-haiku-4-5"
MODELS = {Api.MESSAGES: CLAUDE, Api.RESPONSES: "gpt-4o"}
A_CALL = {Api.MESSAGES: Decimal("0.00114"), Api.RESPONSES: Decimal("0.0035")}
only_messages = pytest.mark.parametrize("native", [Api.MESSAGES], indirect=True)


@pytest.fixture(params=MODELS)
def native(request, project, monkeypatch):
    monkeypatch.setenv("NATIVE_API_KEY", KEY)
    monkeypatch.setattr(jobs.Lease, "sleep", lambda self, wait: None)
    Project.objects.update(keep_text=True)
    project.refresh_from_db()
    with native_provider(request.param) as server:
        server.api = request.param
        server.model = MODELS[server.api]
        upstream = Upstream(name="native", base_url=server.url, key_variable="NATIVE_API_KEY")
        upstream.apis = {server.api}
        upstream.save()
        yield server


@pytest.fixture
def recall(command, tmp_path, native):
    def run(*flags):
        tool = {"name": "look_up", "arguments": {"who": "me"}, "result": "ACC-7731"}
        file = write_lines(tmp_path / "s.jsonl", scenario(plant="Find my account.", tool=tool))
        flags = ("--scenarios", file, "--model", native.model, "--repeats", "1", *flags)
        answer = json.loads(command("recall", "--json", *flags).out)
        return {row["strategy"]: row for row in answer["results"]}

    return run


def hello(project, model):
    request = {"model": model, "messages": [system(), user("Mine is AB-1234.")]}
    return make_call(Upstreams(project).route(model), request, 100)


def test_recall_runs_every_strategy_with_model_summaries_and_is_priced(recall, native):
    rows = recall("--strategies", ",".join(STRATEGIES), "--summary-model", native.model)
    assert (rows["full"]["answered"], rows["window"]["answered"]) == (1, 0)
    assert rows["summary"]["answers"][0]["text"] == "ACC-7731"  # And none of the thinking.
    billed = set(Call.objects.values_list("status", "input_tokens", "cost_usd"))
    assert billed == {("ok", 1000, A_CALL[native.api])}
    assert Call.objects.count() == len(native.requests)


def test_the_cap_stops_a_run_before_it_is_passed(recall, native):
    cap = {Api.MESSAGES: "0.018", Api.RESPONSES: "0.03"}[native.api]
    with pytest.raises(CommandError, match="spending cap"):
        recall("--strategies", "window", "--repeats", "10", "--max-cost", cap)
    assert 0 < len(native.requests) * A_CALL[native.api] <= Decimal(cap)


def test_a_rehearsal_reads_tool_calls_and_finds_the_loss(native, record, command):
    record(*(order_chat(number) for number in range(3)))
    flags = ("--model", native.model, "--judge", native.model, *WINDOW)
    assert json.loads(command("rehearse", "--json", *flags).out)["failed_calls"] == 0
    answers = RehearsalAnswer.objects.filter(rehearsed__conversation__name="chat-0")
    [call] = answers.filter(question="full").last().tool_calls
    assert call == {"name": "refund", "arguments": {"order": "OR-1000"}}
    assert "You never told me." in answers.filter(question="trimmed").values_list("text", flat=True)


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if Policy(name).spec.trims])
def test_an_awkward_history_is_never_refused(native, record, command, strategy):
    either = {"anyOf": [{"required": ["a"]}, {"required": ["b"]}], "properties": {}}
    tools = [*TOOLS, {"type": "function", "function": {"name": "a.b", "parameters": either}}]
    messages = [system(), system("Be brief."), assistant("Welcome!")]
    for turn in range(6):
        both = calling("track", "a")
        both["tool_calls"] += calling("a.b", "b", a=1)["tool_calls"]
        messages += [user(f"Part {turn}." + " word" * 80), user(" "), both, result("b", " ")]
        messages += [system("Hurry."), assistant(""), assistant("So.")]
    record({"id": "odd", "model": "gpt-4o", "tools": tools, "messages": messages})
    flags = f"--strategy {strategy} --max-turns 2 --summary-at 4 --max-input-tokens 600".split()
    answer = command("rehearse", "--json", "--model", native.model, "--keep-steps", "2", *flags)
    assert json.loads(answer.out)["failed_calls"] == 0
    assert native.requests


def test_a_reply_that_was_cut_short_is_known_for_it(project, native):
    assert not hello(project, native.model).was_cut_short
    native.script = [responses_reply(status="incomplete")]
    if native.api == Api.MESSAGES:
        native.script = [anthropic_reply(stop_reason="max_tokens")]
    call = hello(project, native.model)
    assert (call.was_cut_short, call.text) == (True, "")
    assert str(call.failure) == "the model gave no text"
    assert call.entry.calls[0].reported.usage.output_tokens == 100


@only_messages
@pytest.mark.parametrize(
    ("status", "message", "reason", "may_pass"),
    [
        (401, f"invalid x-api-key {KEY}", "HTTP 401 (the key was refused)", False),
        (529, "Overloaded", "HTTP 529 (the provider is overloaded)", True),
        (400, "prompt is too long: 9 tokens > 8", "HTTP 400 (context_length_exceeded)", False),
        (400, "Your credit balance is too low", "HTTP 400 (insufficient_quota)", False),
    ],
)
def test_anthropics_errors_are_named(project, native, status, message, reason, may_pass):
    native.script = [anthropic_error(status, "some_error", message)]
    failure = hello(project, CLAUDE).failure
    assert (str(failure), failure.may_pass, len(native.requests)) == (reason, may_pass, 1)


@only_messages
def test_the_environments_upstream_may_speak_only_messages(project, native, monkeypatch):
    Upstream.objects.all().delete()
    monkeypatch.setenv("CTXDASH_UPSTREAM_URL", native.url)
    monkeypatch.setenv("CTXDASH_UPSTREAM_API_KEY", KEY)
    assert hello(project, CLAUDE).text == "AB-1234"


def test_an_upstream_for_embeddings_alone_is_not_asked_to_chat(project):
    Upstream.objects.create(name="e", base_url="http://127.0.0.1:9/v1", speaks_embeddings=True)
    with pytest.raises(NoUpstream, match="tick 'Chat Completions'"):
        Upstreams(project).route("gpt-4o")


def test_deepseek_is_sent_reasoning_content_beside_tools(project, provider):
    request = {"model": "deepseek-chat", "messages": [user("Hi"), calling("track"), result("a")]}
    make_call(Upstreams(project).route("deepseek-chat"), request, 100)
    assert provider.requests[0]["messages"][1]["reasoning_content"] == ""
