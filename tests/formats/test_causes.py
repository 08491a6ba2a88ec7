"""Every cause of rejection can be shown in Chinese, and none names a command-line flag."""

import ast
import copy
import io
import json
import re

import pytest

from ctxdash.formats import Identities, Problem, read_entries
from ctxdash.lib import i18n
from ctxdash.lib.finished_sentences import translate_finished
from tests.builders import call, chat, textbook_chat, usage
from tests.conftest import ROOT

# What reads a user's file or request, and so can give a cause.
READERS = [
    *ROOT.glob("ctxdash/formats/**/*.py"),
    *ROOT.glob("ctxdash/services/ingest/*.py"),
    *ROOT.glob("ctxdash/prompts/*.py"),
    ROOT / "ctxdash/lib/db_text.py",
    ROOT / "ctxdash/lib/json_depth.py",
    ROOT / "ctxdash/providers/usage.py",
]
MARKS = {"gettext_noop", "_", "ngettext"}
# A programmer's mistakes.
NOT_SHOWN = {"TypeError", "KeyError", "RuntimeError", "AssertionError", "UnsupportedOperation"}
CARRIERS = {"Problem", "Skipped", "fault_in"}
WORDS = re.compile(r"[A-Za-z]{2,} [A-Za-z]|[a-z]{2,} $|^ [a-z]{2,}")


def name_of(call):
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def unmarked_words(node):
    if isinstance(node, ast.Call) and name_of(node) in MARKS:
        return
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and WORDS.search(node.value):
        yield f"{node.lineno}: {node.value}"
    for child in ast.iter_child_nodes(node):
        yield from unmarked_words(child)


def is_a_cause(node):
    """Tells whether the text in this node may end up as a cause."""
    if isinstance(node, ast.Raise):
        return isinstance(node.exc, ast.Call) and name_of(node.exc) not in NOT_SHOWN
    if isinstance(node, ast.Call):
        return name_of(node) in CARRIERS or ast.unparse(node.func).endswith("problems.append")
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]) in ("cause", "message", "reason", "notice")
    return False


def with_constants(node, module):
    """Gives the node, and the values of the module's constants that it names."""
    named = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    yield node
    for statement in module.body:
        is_constant = isinstance(statement, ast.Assign) and not isinstance(
            statement.value, ast.Call
        )
        if is_constant and ast.unparse(statement.targets[0]) in named:
            yield statement.value


def test_every_cause_is_marked_for_translation():
    unmarked = set()
    for path in READERS:
        module = ast.parse(path.read_text("utf-8"))
        for cause in filter(is_a_cause, ast.walk(module)):
            for node in with_constants(cause, module):
                unmarked |= {f"{path.relative_to(ROOT)}:{text}" for text in unmarked_words(node)}
    assert not unmarked, "\n".join(sorted(unmarked))


@pytest.fixture
def chinese():
    token = i18n.locale.set("zh_Hans")
    yield
    i18n.locale.reset(token)


def english_left_in(lines):
    """Reads the lines as a file, and gives the causes that keep English words when translated."""
    causes = set()
    for line in lines:
        items = read_entries(io.BytesIO(line.encode()), Identities())
        causes |= {item.cause for item in items if isinstance(item, Problem)}
    assert len(causes) > 10
    shown = map(translate_finished, causes)
    return {text for text in shown if re.search(r"[A-Za-z]{2,} [a-z]{2,}", text)}


def with_each_field_spoiled(record, path=()):
    """Gives the record once for each wrong value in each of its places."""
    holder = record
    for step in path:
        holder = holder[step]
    for name in list(holder) if isinstance(holder, dict) else range(len(holder)):
        for wrong in ("x", "\ud800", "9" * 600, -1, 1.5, 10**30, -(10**30), True, [1], {"a": 1}):
            spoiled = copy.deepcopy(record)
            place = spoiled
            for step in path:
                place = place[step]
            place[name] = wrong
            yield spoiled
        if isinstance(holder[name], dict | list):
            yield from with_each_field_spoiled(record, (*path, name))


def test_what_pydantic_says_of_a_record_is_translated(chinese):
    trim = {"side": "policy", "version": 1, "history": [], "original": {}, "task_finished": False}
    record = call(chat(1), usage=usage(10), id="a", url="u", status=200, latency_ms=1, trim=trim)
    spoiled = [
        *with_each_field_spoiled(record),
        *with_each_field_spoiled(textbook_chat(1, reported=True)),
        record | {"url": 1, "status": 1000, "latency_ms": "x"},
        record | {"timestamp": "soon", "status": "x"},
        record | {"timestamp": "2026-13-45"},
        record | {"timestamp": "2026-03-01 10:00 +99:00"},
    ]
    assert not (left := english_left_in(map(json.dumps, spoiled))), "\n".join(left)


def test_what_the_json_parser_says_is_translated(chinese):
    good = '{"a": [1, "b\\n\\u00e9"], "c": null}'
    without_a_character = [good[:at] + good[at + 1 :] for at in range(len(good))]
    others = [
        '{"a": "\t"}',
        '{"a": "\\q"}',
        '{"a": 1,}',
        '[{"a": 1 2}, {}]',
        "{\n x\n}\n\n{}",
        "[{}",
    ]
    assert english_left_in([*without_a_character, *others]) == set()


def test_no_sentence_of_a_page_names_a_flag():
    assert [text for text in i18n.translations("zh_Hans") if re.search(r"--[a-z]", text)] == []
