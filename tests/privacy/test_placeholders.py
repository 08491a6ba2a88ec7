import hashlib

from hypothesis import given, settings
from hypothesis import strategies as st

from ctxdash.privacy.placeholders import Placeholders

VALUES = ["a.b@example.com", "13812345678", "4111 1111 1111 1111", "sk-abcdefgh12345678ABCD"]
PIECES = [
    *VALUES,
    "http://wiki.corp/x?key=s3cr3t",
    "password: open sesame.",
    "电话",
    "[",
    "]",
    "is",
]


def vault_of(*texts, patterns=()):
    return Placeholders(texts, lambda value: hashlib.sha256(value).hexdigest(), patterns)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("; ".join))
def test_the_history_undoes_what_was_hidden(text):
    hidden = vault_of(text).hide(text)
    assert not any(value in hidden for value in VALUES)
    assert vault_of(text).reveal(hidden) == text


def test_a_placeholder_is_known_without_its_brackets_and_only_from_its_own_history():
    bare = vault_of().hide("a@example.com").strip("[]")
    assert vault_of("I'm a@example.com").reveal(f"邮箱{bare.lower()}。") == "邮箱a@example.com。"
    assert vault_of("I'm b@example.com").reveal(bare) == bare


def test_own_patterns_may_overlap():
    placeholders = vault_of("case AB-12345", patterns=[r"AB-\d\d", r"\d+"])
    assert "345" not in placeholders.hide("case AB-12345")
    assert placeholders.reveal(placeholders.hide("case AB-12345")) == "case AB-12345"


def test_a_value_is_hidden_in_its_other_spellings_and_as_a_bare_answer():
    history = ["Call +1 415 555 2671", "What is your password?", "Qw7rtyPz", "密码是秘密abc123"]
    hidden = vault_of(*history).hide(" ".join([*history, '{"to": "4155552671"}']))
    assert not any(value in hidden for value in ("2671", "Qw7rtyPz", "abc123"))
