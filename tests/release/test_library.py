"""Programs written against a release's library keep working, with the state that they saved."""

import dataclasses
import json
import subprocess
import sys

import pytest

import ctxdash.trim
from ctxdash.embeddings import configured_embedder
from ctxdash.trim import STRATEGIES, Policy, PolicyError, Result, trim
from tests.builders import chat
from tests.conftest import ROOT
from tests.release import library
from tests.release.compare import differences
from tests.upstream import Raw


@pytest.fixture
def pinned(release):
    return release["library"]


def test_every_name_is_still_exported(pinned):
    assert set(pinned["names"]) <= set(ctxdash.trim.__all__)
    assert all(hasattr(ctxdash.trim, name) for name in pinned["names"])


def test_arguments_keep_their_names_places_and_defaults(pinned):
    today = library.signatures()
    for function, parameters in pinned["signatures"].items():
        by_name = {each["name"]: each for each in today[function]}
        for at, parameter in enumerate(parameters):
            assert by_name.pop(parameter["name"], None) == parameter, function
            if parameter["is_positional"]:
                assert today[function][at] == parameter, function
        assert [name for name, new in by_name.items() if new["default"] == "required"] == []


def test_strategies_is_a_dict_of_the_fields_that_each_reads(pinned):
    assert isinstance(STRATEGIES, dict)
    for name, fields in pinned["strategies"].items():
        assert isinstance(STRATEGIES[name], tuple)
        assert [field for field in STRATEGIES[name] if field in fields] == fields


def test_a_policy_is_a_value_that_goes_to_json_and_back(release, pinned):
    assert differences(pinned["default_policy"], Policy().as_dict()) == []
    policy = Policy.from_dict(release["api"]["shop"]["policy"])
    assert {policy} == {Policy("layered", 1, 3, pin_patterns=["depot"])}
    assert Policy.from_dict(json.loads(json.dumps(policy.as_dict()))) == policy
    assert dataclasses.replace(policy, max_turns=2).max_turns == 2


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"strategy": "unheard of"}, "strategy"),
        ({"max_turns": 12}, "summary_at"),
        ({"strategy": "budget", "budget_pct": 101}, "budget_pct"),
        ({"pin_patterns": ["("]}, "pin_patterns"),
    ],
)
def test_a_bad_policy_is_a_value_error_that_names_its_field(arguments, field):
    with pytest.raises(PolicyError) as raised:
        Policy(**arguments)
    assert isinstance(raised.value, ValueError)
    assert raised.value.field == field


def test_a_result_has_every_field(pinned):
    result = trim(chat(5), Policy("window", 1), model="gpt-4o")
    assert isinstance(result, Result)
    assert set(pinned["result_fields"]) <= dataclasses.asdict(result).keys()
    assert isinstance(result.reasons, list)
    assert {type(reason) for reason in result.reasons} == {str}


def test_each_strategy_goes_on_from_the_state_that_the_release_saved(pinned):
    cases = pinned["cases"]
    assert {case["policy"]["strategy"] for case in cases.values()} == set(pinned["strategies"])
    for name, case in cases.items():
        turns = range(library.SAVED_AT + 1, library.LAST_TURN + 1)
        sent, _ = library.play(case, turns, case["state"])
        assert sent == case["sent"], name


def test_the_library_needs_no_django():
    code = "import sys, ctxdash.trim, ctxdash.embeddings; print('django' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"False"


def test_the_embedder_is_configured_by_the_environment(provider, monkeypatch):
    assert configured_embedder() is None
    monkeypatch.setenv("CTXDASH_EMBEDDING_MODEL", "house-vectors")
    monkeypatch.setenv("CTXDASH_EMBEDDING_URL", provider.url)
    monkeypatch.setenv("CTXDASH_EMBEDDING_API_KEY", "sk-FAKE-vectors")
    provider.script.append(Raw({"data": [{"index": 0, "embedding": [0.5, 0.25]}]}))
    assert configured_embedder()(["Hello"]) == [[0.5, 0.25]]
    assert provider.requests[0]["model"] == "house-vectors"
    assert provider.headers[0]["Authorization"] == "Bearer sk-FAKE-vectors"
