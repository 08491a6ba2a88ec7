"""Which pins are sent when they must give way, and after a task ends."""

import pytest

from ctxdash.trim import Policy, trim
from tests.builders import assistant, user
from tests.pinned_notes import FILLER


def test_when_pins_give_way_the_users_own_go_last():
    noise = [
        f"<output>\n{' '.join(f'name_{t}_{n}' for n in range(30))}\n</output>" for t in range(9)
    ]
    messages = [user("Hello"), assistant("Hi"), user("I am allergic to nuts."), assistant("Noted.")]
    messages += [m for text in noise for m in (user(text), assistant("Seen."))]
    policy = Policy("layered", 1, 2, pin_max_tokens=300)
    notes = trim([*messages, user("So?")], policy).messages[1]["content"]
    assert ["allergic" in notes, "name_7_0" in notes, "name_0_0" in notes] == [True, True, False]


@pytest.mark.parametrize("strategy", ["layered", "selective"])
def test_a_finished_task_does_not_bring_back_what_was_corrected(strategy):
    policy = Policy(strategy, 1, 2, top_k=0)
    said = [user("Refund my order 55501."), assistant("OK")]
    said += [user("Sorry, typo: the order is 55510."), assistant("OK"), *FILLER * 4, user("So?")]
    state = trim(said, policy).state
    sent = trim([*said, assistant("Done."), user("New job.")], policy, state, task_finished=True)
    assert "55510" in str(sent.messages)
    assert "55501" not in str(sent.messages)
