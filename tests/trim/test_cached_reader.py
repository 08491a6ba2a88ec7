from ctxdash.lib.text_caches import forget_text
from ctxdash.trim.history import History
from tests.builders import assistant, calls_tool, result, user

READ = [user("Mend it."), calls_tool("c"), result("c", "total = add(total, row[0])")]


def test_a_resent_message_is_read_once_until_text_is_erased():
    first = History.read(READ).pieces_at(2)
    assert History.read([*READ, assistant("Done.")]).pieces_at(2) is first
    forget_text()
    assert History.read(READ).pieces_at(2) is not first


def test_the_same_message_is_read_anew_after_another_question():
    histories = [
        History.read([assistant(question), user("4417")])
        for question in ("Which locker is it?", "What is your door code?")
    ]
    assert "locker" in str(histories[0].facts_at(1).notes)
    assert "locker" not in str(histories[1].facts_at(1).notes)


def test_other_patterns_find_other_facts():
    messages = [assistant("It is in the blue shed.")]
    assert not History.read(messages).facts_at(0).notes
    assert History.read(messages, ["blue shed"]).facts_at(0).notes


def test_blank_lines_in_front_move_a_piece():
    spaced = [*READ[:2], result("c", "\n\n" + READ[2]["content"])]
    stops = [History.read(each).pieces_at(2).pieces[-1].stop for each in (READ, spaced)]
    assert stops == [1, 3]
