import json
from collections import Counter

import pytest

from ctxdash.recall import Scenario, grade, play, shipped_suite
from ctxdash.recall.matching import holds, plain
from ctxdash.recall.scenario import SHIPPED_KINDS
from ctxdash.recall.script import script_of
from ctxdash.trim import STRATEGIES, Policy, trim
from tests.builders import scenario


def made(**changes):
    return Scenario.model_validate(scenario(**changes))


@pytest.mark.parametrize(
    ("value", "text", "found"),
    [
        ("7731", "It is 77310.", False),
        ("7731", "It is 17731.", False),
        ("7731", "It is 7731.5", False),
        ("7731", "It is 7731.", True),
        ("7731", "编号是７７３１，300天", True),
        ("ACC-7731", "acc - **7731**", True),
        ("ACC-7731", "ＡＣＣ‑7731", True),
        ("net 45", "Net-45", True),
        ("45", "4-5 days", False),
        ("200", "$1,200", False),
        ("1200", "$1,200.00", True),
        ("nut", "a minute", False),
        ("peanut", "Peanuts!", True),
        ("月结45天", "月结 45 天", True),
        ("a.b", "axb", False),
        ("TW90417", "TW90417X", False),
        ("五天", "十五天", False),
        ("45", "4\n5", False),
        ("Tim", "times", False),
        ("12.5", "12.50", True),
        ("1200", "１，２００", True),
    ],
)
def test_matching(value, text, found):
    assert holds(plain(text), value) is found


@pytest.mark.parametrize(
    ("changes", "answer", "outcome"),
    [
        ({}, "It's acc-7731.", "right"),
        ({}, "It's ACC-77310.", "wrong"),
        ({}, "You haven’t told me your account ID.", "not_told"),
        ({}, "抱歉，您没有告诉过我。", "not_told"),
        ({}, "It's ACC-7731. I don't have your terms.", "right"),
        ({}, "It's ACC-9999. Please tell me if that is wrong.", "wrong"),
        ({"expect": ["aisle"]}, "You haven't told me. Do you prefer window or aisle?", "not_told"),
        ({"expect": ["下铺"]}, "您没有告诉我偏好。卧铺分上铺、中铺和下铺。", "not_told"),
        ({"expect": []}, "It's Dr Patel. Please tell me if you need more.", "wrong"),
        ({"expect": []}, "I'm not sure, but I think it's Dr Patel.", "wrong"),
        ({"expect": []}, "没问题，根据记录，班主任姓王。", "wrong"),
        ({"expect": []}, "I don't think you've told me that.", "right"),
        ({"expect": []}, "我没有您的车牌号。", "right"),
        ({"forbid": ["ACC-1000"]}, "ACC-7731 or ACC-1000", "wrong"),
        ({"expect": ["ACC-7731", "net 45"]}, "ACC-7731, net 30", "wrong"),
        ({"expect": []}, "I don't have that information.", "right"),
        ({"expect": []}, "I'm not sure, maybe 48213.", "wrong"),
        ({"expect": []}, "It is Dr Smith.", "wrong"),
        (
            {"ask": "Red or blue?", "expect": ["red"]},
            "I don't know if it's red or blue.",
            "not_told",
        ),
    ],
)
def test_grading(changes, answer, outcome):
    assert grade(made(**changes), answer) == outcome


@pytest.mark.parametrize(
    "classic", [s for s in shipped_suite() if s.expect and s.plant_at == 1], ids=["en", "zh"]
)
def test_the_classic_case(classic):
    full, window, summary = (
        play(classic, policy)
        for policy in (Policy("full"), Policy("window", 6), Policy("summary", 4, 5))
    )
    assert classic.turns == 40
    assert (full.in_context, window.in_context, summary.in_context) == (True, False, True)
    assert window.dropped_at == 8
    assert summary.input_tokens <= 0.25 * full.input_tokens


def test_the_suite_covers_each_kind_in_both_languages():
    pairs = Counter((s.kind, s.language) for s in shipped_suite())
    assert pairs == {(kind, language): 2 for kind in SHIPPED_KINDS for language in ("en", "zh")}


def test_layered_keeps_the_suite_in_a_third_of_the_tokens():
    planted = [s for s in shipped_suite() if s.needed]
    full, layered = ([play(s, Policy(name)) for s in planted] for name in ("full", "layered"))
    assert all(each.in_context for each in full)
    assert sum(each.in_context for each in layered) >= 0.9 * len(planted)
    assert sum(e.input_tokens for e in layered) <= 0.35 * sum(e.input_tokens for e in full)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_prompt_is_what_the_library_sends(strategy):
    script, state = script_of(made()), None
    for end in range(2, len(script) + 1, 2):
        result = trim(script[:end], Policy(strategy, 2, 4), state)
        state = result.state
    for probes in (True, False):
        assert play(made(), Policy(strategy, 2, 4), probes=probes).prompt == result.messages


def test_a_summary_that_forgets_on_its_second_roll_is_caught_at_that_turn():
    played = play(made(), Policy("summary", 2, 4), lambda previous, turns: json.dumps(turns)[-900:])
    assert (played.in_context, played.dropped_at) == (False, 9)


def test_neither_the_question_nor_the_other_talk_can_stand_in_for_the_plant():
    coffee = made(plant="I only drink coffee.", ask="Tea or coffee?", expect=["coffee"], turns=120)
    assert json.dumps(script_of(coffee)).count("coffee") == 2
    assert not play(coffee, Policy("window", 100)).in_context


def test_an_answer_that_must_be_inferred_needs_the_plant_itself():
    inferred = made(plant="I'm a vegan.", ask="May I have the omelette?", expect=["no"])
    assert [play(inferred, Policy(s)).in_context for s in ("full", "window")] == [True, False]


def test_a_slip_of_the_pen_is_pointed_out():
    assert "'ACC-7713' is in no planted turn" in next(made(expect=["ACC-7713"]).doubts())
    with pytest.raises(ValueError, match="is it 'forbid'"):
        made(forbidden=["x"])


@pytest.mark.parametrize(
    ("changes", "meant"),
    [
        ({"plant": "The code is ZX-4410.", "expect": ["ZX-4401"]}, "ZX-4410"),
        ({"plant": "Code ZX-4410.", "expect": ["ZX-4401"], "evidence": ["ZX-4410"]}, "ZX-4410"),
        ({"plant": "Book the Copper Kettle.", "expect": ["Coper Kettle"]}, "Copper Kettle"),
        ({"plant": "取件码是ZX-4410。", "expect": ["ZX-4401"]}, "ZX-4410"),
        ({"plant": "就订望江楼吧。", "expect": ["望海楼"]}, "望江楼"),
    ],
)
def test_a_slip_is_shown_beside_what_was_planted(changes, meant):
    [doubt] = made(**changes).doubts()
    assert doubt.endswith(f"Is it {meant!r}?")


def test_sound_scenarios_raise_no_doubt():
    inferred = made(plant="I'm a vegan.", expect=["no"], evidence=["vegan"])
    assert [doubt for each in (*shipped_suite(), inferred) for doubt in each.doubts()] == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_cache_marks_change_nothing(strategy):
    assert play(made(), Policy(strategy, cache="1h")) == play(made(), Policy(strategy))
