import re

import pytest

from ctxdash.lib import i18n
from ctxdash.lib.finished_sentences import translate_finished
from ctxdash.trim import STRATEGIES, Policy, trim
from tests.builders import assistant, user

ENGLISH_PHRASE = re.compile(r"[a-z]+ [a-z]+ [a-z]+")


@pytest.fixture
def chinese():
    token = i18n.locale.set("zh_Hans")
    yield
    i18n.locale.reset(token)


def test_english_stays_as_it_is():
    assert translate_finished("Added 2 cache mark(s).") == "Added 2 cache mark(s)."


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Added 2 cache mark(s).", "添加了 2 个缓存标记。"),
        (
            "Calls to gpt-4o keep failing: HTTP 401 (the key was refused).",
            "对 gpt-4o 的调用持续失败：HTTP 401（密钥被拒绝）。",
        ),
        ("the name 'the key was refused' is used twice", "名称 'the key was refused' 用了两次"),
        ("the name '100%% %(name)s' is used twice", "名称 '100%% %(name)s' 用了两次"),
        ("An app's own reason", "An app's own reason"),
        ("", ""),
    ],
)
def test_values_are_carried_over_and_our_own_phrases_translated(chinese, sentence, expected):
    assert translate_finished(sentence) == expected


@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"full"}))
def test_the_librarys_reasons_are_english_and_can_all_be_translated(chinese, strategy):
    history = []
    for turn in range(20):
        history += [user(f"Question {turn}. " * 40), assistant(f"Answer {turn}. " * 40)]
    policy = Policy(strategy, max_turns=2, summary_at=3, max_input_tokens=900)
    reasons = trim([*history, user("And now?")], policy).reasons
    assert reasons
    for reason in reasons:
        assert reason.isascii()
        assert not ENGLISH_PHRASE.search(translate_finished(reason))


def test_every_translation_uses_only_its_templates_values():
    placeholders = re.compile(r"%\((\w+)\)[sd]").findall
    for message, translation in i18n.translations("zh_Hans").items():
        assert set(placeholders(translation)) <= set(placeholders(message)), message
