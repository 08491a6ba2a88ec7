import re

import pytest

from ctxdash.lib.data_files import any_phrase, in_all_languages, load_toml, phrase_patterns


def test_a_module_reads_the_file_of_its_own_name(tmp_path):
    (tmp_path / "greetings.toml").write_text("[hello]\nchinese = ['你好']", encoding="utf-8")
    assert load_toml(str(tmp_path / "greetings.py")) == {"hello": {"chinese": ["你好"]}}


def test_english_comes_before_chinese():
    assert in_all_languages({"chinese": ["你好"], "english": ["hi"]}) == ["hi", "你好"]


def test_a_misspelt_language_is_refused():
    with pytest.raises(ValueError, match="englsh"):
        in_all_languages({"englsh": ["hi"]})


def test_phrases_form_one_group():
    pattern = re.compile(any_phrase({"english": ["hi", "hey+"], "chinese": ["你好"]}) + "!")
    assert pattern.findall("hi heyy! 你好!") == ["heyy!", "你好!"]


def test_whole_words_do_not_match_inside_a_word():
    pattern = phrase_patterns({"pets": {"whole_words": ["cat"], "chinese": ["猫"]}})["pets"]
    assert re.findall(pattern, "a cat, a catalog, 小猫咪") == ["cat", "猫"]


def test_parts_are_filled_in_and_repeats_are_left_alone():
    parts = {"pet": ["cat", "{dog}"], "dog": ["pug"]}
    patterns = phrase_patterns({"parts": parts, "count": {"english": [r"\d{1,2} {pet}s"]}})
    assert list(patterns) == ["count"]
    assert re.findall(patterns["count"], "12 pugs, 3 cats, 4 hens") == ["12 pugs", "3 cats"]
