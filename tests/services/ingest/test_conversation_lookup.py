"""Calls that come with no conversation id."""

import pytest

from ctxdash.store.models import Call
from tests.builders import assistant, call, chat, failed_call, system, user

GREETED = [user("hi"), assistant("Hello! How can I help?")]


@pytest.fixture
def threads(record):
    """Records calls a minute apart; gives a letter for each call's conversation."""

    def run(*calls):
        for minute, logged in enumerate(calls):
            record(logged | {"timestamp": call([], minute=minute)["timestamp"]})
        found = list(Call.objects.values_list("conversation", flat=True))
        return "".join("abcdef"[list(dict.fromkeys(found)).index(pk)] for pk in found)

    return run


def turn(number, **more):
    return call(chat(number), f"answer {number}", **more)


def greeting(**more):
    return call(GREETED[:1], GREETED[1]["content"], **more)


def test_a_growing_history_is_one_conversation(threads):
    assert threads(turn(1), turn(2), turn(3)) == "aaa"


def test_an_edit_and_a_retry_stay(threads):
    edit = call([*chat(2)[:-1], user("no, this")], "I see")
    assert threads(turn(1), turn(2), turn(3), edit, call(chat(3), "again")) == "aaaaa"
    assert [c.turn for c in Call.objects.all()] == [1, 2, 3, 2, 3]


def test_an_app_that_slides_its_own_window_stays_and_keeps_counting_turns(threads):
    calls = [call([system(), *chat(n)[1:][-3:]], f"answer {n}") for n in range(1, 7)]
    assert threads(*calls) == "aaaaaa"
    assert [c.turn for c in Call.objects.all()] == [1, 2, 3, 4, 5, 6]


def test_an_app_that_strips_retrieved_text_from_its_history_stays(threads):
    calls = [
        call([*chat(n)[:-1], user(f"passages + question {n}")], f"answer {n}") for n in (1, 2, 3)
    ]
    assert threads(*calls) == "aaa"


def test_the_same_opening_starts_anew_unless_it_has_just_failed(threads):
    assert threads(failed_call(chat(1)), failed_call(chat(1)), turn(1), turn(1)) == "aaab"


def test_a_failure_long_ago_is_not_being_retried(record):
    record(failed_call(chat(1)), turn(1, minute=600))
    assert len(set(Call.objects.values_list("conversation"))) == 2


@pytest.mark.parametrize("second_question", ["a refund", "my parcel"])
def test_two_people_with_the_same_greeting_stay_apart(threads, second_question):
    one, two = [*GREETED, user("a refund")], [*GREETED, user(second_question)]
    found = threads(
        greeting(),
        greeting(),
        call(one, "Which order?"),
        call(two, "Let me look."),
        call([*one, assistant("Which order?"), user("7731")]),
        call([*two, assistant("Let me look."), user("thanks")]),
    )
    assert found in ("ababab", "abbaba")


def test_a_named_user_continues_their_own_conversation(threads):
    reply = call([*GREETED, user("a refund")], user="one")
    assert threads(greeting(user="one"), greeting(user="two"), reply) == "aba"


def test_few_shot_examples_join_nobody(threads):
    examples = [system(), user("2 + 2"), assistant("4")]
    assert (
        threads(call([*examples, user("3 + 3")], "6"), call([*examples, user("1 + 1")], "2"))
        == "ab"
    )


def test_a_stock_reply_alone_joins_nobody(threads):
    elsewhere = [user("x"), assistant("OK"), user("y"), assistant("never logged"), user("z")]
    assert threads(call([user("a")], "OK"), call(elsewhere)) == "ab"


@pytest.mark.parametrize("window", [99, 3])
def test_a_log_that_runs_newest_first_threads_too(record, window):
    record(*(call(chat(n)[1:][-window:], f"answer {n}", minute=n) for n in range(8, 0, -1)))
    assert len(set(Call.objects.values_list("conversation"))) == 1
    assert [c.turn for c in Call.objects.all()] == [*range(1, 9)]


def test_the_logs_of_two_workers_thread_together(record):
    record(*(turn(n, minute=n) for n in (1, *range(9, 13), *range(2, 9))))
    assert len(set(Call.objects.values_list("conversation"))) == 1
