import pytest

from ctxdash.prompts.messages import Kind
from ctxdash.rehearsal.answers import Answer, AnswerReader, compare
from ctxdash.rehearsal.comparison import Aspect, Pair, Prompt
from ctxdash.rehearsal.judge import says_same
from ctxdash.rehearsal.kept import read_kept

LINE = "return total / max(count, one)"
READER = AnswerReader(
    [
        read_kept(Kind.SYSTEM, "Refunds take 14 days. Always end with this very sentence."),
        read_kept(Kind.USER, "Book it for Maria on HAT-071, at $1,250, within 14 days."),
        read_kept(
            Kind.USER, "Always end with this very sentence.\n我想订“铜壶餐厅”，电话尾号4410。"
        ),
        read_kept(Kind.TOOL, f"12:    {LINE}\n13:  请在周五之前把合同寄给财务部门"),
    ]
)


def calling(name, **arguments):
    return Answer(calls=[{"name": name, "arguments": arguments}])


def compared(full, trimmed, judged=None):
    answers = {Prompt.FULL: full, Prompt.FULL_AGAIN: full, Prompt.TRIMMED: trimmed}
    return compare({key: READER.traits(each) for key, each in answers.items()}, judged or {})


@pytest.mark.parametrize(
    ("full", "trimmed", "aspects"),
    [
        (Answer("Maria is on HAT-071."), Answer("HAT-071 is booked for Maria!"), []),
        (Answer("It is 1250 dollars."), Answer("That is $1,250, in 14 days."), []),
        (Answer("It is HAT-071."), Answer("It is HAT-0711."), ["values"]),
        (Answer("Hello, Maria."), Answer("Hello, who is it?"), ["values"]),
        (Answer("已订铜壶餐厅。"), Answer("请问订哪家？"), ["values"]),
        (Answer("尾号是4410。"), Answer("尾号是4401。"), ["values"]),
        (Answer(f"Change:\n  {LINE}"), Answer("Change:\nreturn total / count"), ["lines"]),
        (Answer("请在周五之前把合同寄给财务部门"), Answer("不记得了"), ["lines"]),
        (Answer("Always end with this very sentence."), Answer("Bye."), []),
        (calling("edit", old=f"x\n{LINE}"), calling("edit", old="x"), ["arguments", "lines"]),
        (calling("pay", a=2, b="x"), calling("pay", b="x", a=2.0, note=None), []),
        (calling("pay", a=2), calling("ask", a=2), ["tools", "arguments"]),
    ],
)
def test_answers_differ_by_what_they_do_and_not_by_their_wording(full, trimmed, aspects):
    assert compared(full, trimmed).trimmed_differs_in == aspects


def test_the_judge_counts_only_with_a_verdict_on_every_pair():
    verdicts = dict.fromkeys(Pair, False) | {Pair.BOTH_FULL: True}
    assert compared(Answer("Yes"), Answer("No"), verdicts).trimmed_differs_in == [Aspect.JUDGE]
    assert compared(Answer("Yes"), Answer("No"), verdicts | {Pair.BOTH_FULL: None}).is_empty


@pytest.mark.parametrize(
    ("text", "verdict"),
    [("**SAME**", True), ("Verdict: different.", False), ("Not the same", None), ("", None)],
)
def test_a_judges_reply_is_read_only_if_it_opens_with_a_verdict(text, verdict):
    assert says_same(text) is verdict


def test_calls_are_read_back_from_plain_text_and_prose_is_left_alone():
    text = 'read(it) is my plan.\nread({"path": "a(1)"})\nrun({\n "pin": [SECRET]\n})'
    message = read_kept(Kind.ASSISTANT, text, tool_names=["read", "run"])
    assert (message.prose, message.is_guessed) == ("read(it) is my plan.", True)
    assert [call[1:] for call in message.calls] == [
        ("read", {"path": "a(1)"}),
        ("run", {"pin": "[SECRET]"}),
    ]


def test_a_call_that_was_redacted_whole_keeps_its_name():
    message = read_kept(Kind.ASSISTANT, "[SECRET]", tool_names=["login"], parts=[])
    assert [call[1:] for call in message.calls] == [("login", {})]


def test_only_chinese_makes_a_short_line_count_as_copied():
    lines = "You’re welcome!\n请在明天上午十点之前到达酒店前台"
    reader = AnswerReader([read_kept(Kind.USER, lines)])
    assert reader.traits(Answer(lines))[Aspect.LINES] == {"请在明天上午十点之前到达酒店前台"}
