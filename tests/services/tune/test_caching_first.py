import json

import pytest

from ctxdash.services.tune.samples import draw_sample, load_sample
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy
from ctxdash.tune.candidates import candidates
from tests.builders import textbook_chat
from tests.services.tune.logs import billed_log, claude_agent


@pytest.fixture
def settings_tried_with_trimming(project):
    def run(active):
        selection = Selection(project)
        sample = load_sample(selection, draw_sample(selection))
        return {p.cache for p in candidates(sample.conversations, active) if p.spec.trims}

    return run


@pytest.mark.usefixtures("every_rehearsal_passed")
def test_the_command_gives_the_lossless_choice_first_with_its_own_commands(record, command):
    record(*claude_agent())
    answer = json.loads(command("tune", "--json").out)
    assert answer["lossless"]["after"]["cost_usd"] < answer["lossless"]["before"]["cost_usd"] / 2
    assert answer["lossless"]["trimmed_calls"] == 0

    text = command("tune").out
    assert text.index("Caching alone") < text.index("policy set") < text.index("Trimming with")
    replays = [line.split()[1:] for line in text.splitlines() if "ctxdash replay" in line]
    replayed = [json.loads(command(*words, "--json").out)["after"] for words in replays]
    assert replayed == [answer["lossless"]["after"], answer["recommended"]["after"]]


def test_the_command_gives_the_lossless_choice_its_own_range(record, command):
    record(*claude_agent(dated=False))
    caching = command("tune").out.partition("Caching alone")[2].partition("policy set")[0]
    assert "without timestamps" in caching


def test_marks_that_pay_nowhere_are_not_tried_with_trimming(record, settings_tried_with_trimming):
    record(textbook_chat(8, model="claude-haiku-4-5", reported=True))  # Under its minimum.
    assert settings_tried_with_trimming(Policy()) == {"off"}


def test_marks_that_pay_are_tried_beside_none(record, settings_tried_with_trimming):
    record(*billed_log("gpt-5.6-sol", "chat-long-system"))
    assert settings_tried_with_trimming(Policy()) == {"off", "auto"}


def test_a_setting_that_no_replay_can_judge_is_left_on(record, settings_tried_with_trimming):
    record(textbook_chat(8, reported=True))
    assert settings_tried_with_trimming(Policy(cache="auto")) == {"auto"}


@pytest.mark.parametrize(
    ("model", "shape", "marks"),
    [
        ("gpt-5.6-sol", "chat", "none"),
        ("gpt-5.6-sol", "chat-long-system", "none"),
        ("claude-sonnet-4-5", "tools", "system"),
    ],
)
def test_every_setting_on_the_frontier_saves_something(
    record, project, command, model, shape, marks
):
    record(*billed_log(model, shape, marks))
    selection = Selection(project)
    sample = load_sample(selection, draw_sample(selection))
    for point in json.loads(command("tune", "--json").out)["frontier"]:
        unmarked = sample.replay(Policy.from_dict(point["policy"] | {"cache": "off"})).figures()
        gain = (unmarked.after.cost_usd - point["after"]["cost_usd"]) / unmarked.before.cost_usd
        assert point["policy"]["cache"] == "off" or gain >= 0.01
