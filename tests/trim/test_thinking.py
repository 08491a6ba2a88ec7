"""Signed thinking through changes of policy. tests/protocols tries these at random."""

import json

import pytest

from ctxdash.providers.message_rules import message_rules
from ctxdash.trim import Policy, trim
from tests.builders import assistant, user

FULL = Policy("full")
WINDOW = Policy("window", max_turns=1)


class Chat:
    def __init__(self):
        self.history = []
        self.state = None

    def send(self, policy):
        self.result = trim(self.history, policy, self.state, model="claude-opus-5-5")
        self.state = json.loads(json.dumps(self.result.state))
        return self.result.messages

    def reply(self, block):
        thought = {"type": "thinking", "thinking": "", "signature": f"s{len(self.history)}"}
        self.history.append(assistant([thought, block]))

    def turns(self, count, policy):
        for _ in range(count):
            self.history.append(user(f"question {len(self.history)}"))
            sent = self.send(policy)
            self.reply({"type": "text", "text": "answer"})
        return sent

    def open_loop(self, policy):
        self.history.append(user("Look it up."))
        sent = self.send(policy)
        self.reply({"type": "tool_use", "id": "t", "name": "look", "input": {}})
        self.history.append(user([{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]))
        return sent


def signatures(messages):
    blocks = [b for m in messages if isinstance(m["content"], list) for b in m["content"]]
    return [block["signature"] for block in blocks if "signature" in block]


def test_an_untrimmed_history_goes_as_it_came():
    chat = Chat()
    assert chat.turns(4, FULL) == chat.history[:-1]


def test_a_roll_back_leaves_out_old_thinking_for_good_and_keeps_the_new():
    chat = Chat()
    chat.turns(4, WINDOW)
    sent = chat.turns(1, FULL)
    assert len(sent) == 9
    assert signatures(sent) == []
    assert signatures(chat.turns(8, FULL)) == [f"s{at}" for at in range(9, 25, 2)]


@pytest.mark.parametrize(
    ("before", "after"), [(WINDOW, FULL), (FULL, WINDOW), (WINDOW, Policy("window", max_turns=3))]
)
def test_a_change_in_mid_loop_waits_for_the_next_turn(before, after):
    chat = Chat()
    chat.turns(4, before)
    opening = chat.open_loop(before)
    assert chat.send(after) == [*opening, *chat.history[-2:]]
    assert "waits for the next turn" in " ".join(chat.result.reasons)
    chat.reply({"type": "text", "text": "Found."})
    sent = chat.turns(1, after)
    assert len(sent) == len(trim(chat.history[:-1], after).messages)
    assert signatures(sent) == []


def test_a_repeated_edit_still_gets_its_cache_marks():
    chat = Chat()
    chat.history += [user("word " * 3000), assistant("ok")]
    chat.turns(2, FULL)
    chat.open_loop(FULL)
    sent = chat.send(Policy("window", max_turns=1, cache="5m"))
    assert len(sent) == len(chat.history)
    assert "cache_control" in sent[-1]["content"][-1]


def test_going_back_past_the_edits_that_are_kept_leaves_out_the_thinking():
    chat = Chat()
    chat.turns(12, WINDOW)
    assert len(chat.state["edits"]) == 5
    del chat.history[8:]
    assert signatures(chat.turns(1, FULL)) == []


@pytest.mark.parametrize(
    ("model", "binds"),
    [("claude-opus-5-5", True), ("our-alias", True), ("deepseek-v4", False), ("MiniMax-M2", False)],
)
def test_only_models_that_may_be_a_new_claude_bind_their_thinking(model, binds):
    assert message_rules(model).binds_thinking == binds
