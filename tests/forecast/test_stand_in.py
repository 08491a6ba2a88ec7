"""The stand-in keeps the vendors' documented rules, and the traffic is what it claims to be."""

import itertools
import re
from pathlib import Path

import httpx2
import pytest

from tests.forecast import traffic
from tests.forecast.stand_in.prompt import Refused
from tests.forecast.stand_in.provider import Provider, serving

SONNET, HAIKU, SOL = "claude-sonnet-4-5", "claude-haiku-4-5", "gpt-5.6-sol"
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR_MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
TOOL_CALL = {"id": "a", "type": "function", "function": {"name": "find", "arguments": "{}"}}


def message(role, tokens=10, mark=None, word="word"):
    """A message of that many tokens, the four of its header included."""
    text = f" {word}" * (tokens - 4)
    return {"role": role, "content": [{"type": "text", "text": text, **mark}] if mark else text}


@pytest.fixture
def stand_in():
    return Provider()


@pytest.fixture
def ask(stand_in):
    """Returns the tokens that a call at that minute reads from the cache, and writes to it."""

    def call(model, *messages, minute=0, **fields):
        stand_in.now = 60 * minute
        answer = stand_in.complete({"model": model, "messages": list(messages), **fields})
        details = answer["usage"]["prompt_tokens_details"]
        written = details.get("cache_write_tokens") or details.get("cache_creation_tokens") or 0
        return details["cached_tokens"], written

    return call


def test_a_prefix_is_served_in_steps_above_the_minimum_until_it_has_been_idle(ask):
    assert ask("gpt-4o", message("user", 2000)) == (0, 0)
    assert ask("gpt-4o", message("user", 1000)) == (0, 0)
    assert ask("gpt-4o", message("user", 1200), minute=9) == (1152, 0)
    assert ask("gpt-4o", message("user", 2000), minute=18) == (1152, 0)
    assert ask("gpt-4o", message("user", 2000), minute=29) == (0, 0)


def test_deepseek_caches_its_reply_too(ask, stand_in):
    stand_in.reply = message("assistant", 100)
    ask("deepseek-chat", message("user", 100))
    assert ask("deepseek-chat", message("user", 100), stand_in.reply, message("user")) == (192, 0)


def test_the_unreliable_cache_misses_the_same_calls_whatever_they_hold(ask, stand_in):
    def misses(size):
        stand_in.reset()
        return [m for m in range(100) if ask("gpt-4.1", message("user", size), minute=m)[0] == 0]

    assert misses(1100) == misses(1500)
    assert 15 < len(misses(1100)) < 35


def test_claude_writes_only_at_a_mark_past_its_minimum(ask):
    system = message("system", 2000)
    assert ask(SONNET, system, message("user")) == (0, 0)
    assert ask(HAIKU, system, message("user"), **MARK) == (0, 0)
    assert ask(SONNET, system, message("user"), **MARK) == (0, 2010)
    assert ask(SONNET, system, message("user", word="other"), **MARK) == (0, 2010)


@pytest.mark.parametrize(("added", "read"), [(19, 2000), (20, 0)])
def test_claude_looks_back_twenty_blocks_and_takes_a_string_for_one_part(ask, added, read):
    ask(SONNET, message("user", 2000, MARK))
    assert ask(SONNET, message("user", 2000), *[message("user")] * added, **MARK)[0] == read


def test_a_mark_on_a_tool_outlasts_a_change_of_system_prompt(ask):
    tools = [{"type": "function", "function": {"name": "f", "description": " a" * 1100}, **MARK}]
    _, written = ask(SONNET, message("system"), message("user"), tools=tools)
    assert written > 1100
    assert ask(SONNET, message("system", 20), message("user"), tools=tools) == (written, 0)


def test_each_lifetime_is_renewed_by_a_read(ask):
    prompt = message("system", 2000, HOUR_MARK), message("user", 1000, MARK)
    reads = [ask(SONNET, *prompt, minute=minute)[0] for minute in (0, 4, 8, 14, 70, 131)]
    assert reads == [0, 3000, 3000, 2000, 2000, 0]


def test_each_lifetime_is_billed_at_its_own_price(ask, stand_in):
    stand_in.reply = message("assistant", 100)
    prompt = message("system", 2000, HOUR_MARK), message("user", 1000, MARK)
    ask(SONNET, *prompt)
    ask(SONNET, *prompt)
    writes_and_read = 2000 * 6 + 1000 * 3.75 + 3000 * 0.3
    assert stand_in.bill * 1e6 == pytest.approx(writes_and_read + 2 * (4 * 3 + 100 * 15))


def test_the_implicit_breakpoint_serves_a_growing_prompt_and_no_shorter_prefix(ask):
    opening = message("system", 2000), message("user")
    grown = *opening, message("assistant"), message("user")
    assert ask(SOL, *opening) == (0, 2010)
    assert ask(SOL, *grown, minute=29) == (2010, 20)
    assert ask(SOL, opening[0], message("user", word="other"), minute=30) == (0, 2010)
    assert ask(SOL, *grown, minute=60) == (0, 2030)


def test_an_explicit_breakpoint_outlasts_a_cut(ask):
    system = message("system", 2000, BREAKPOINT)
    ask(SOL, system, message("user"))
    assert ask(SOL, system, message("user", 20)) == (2000, 20)
    only_explicit = {"mode": "explicit"}
    assert ask(SOL, system, message("user", 30), prompt_cache_options=only_explicit) == (2000, 0)


@pytest.mark.parametrize(
    ("model", "messages", "fields", "reason"),
    [
        (SONNET, [message("user", 10, MARK)] * 5, {}, "more than 4"),
        (SONNET, [message("user", 10, MARK)] * 4, MARK, "more than 4"),
        (SONNET, [message("user", 10, MARK), message("user", 10, HOUR_MARK)], {}, "after a 5m"),
        (SONNET, [message("user", 10, HOUR_MARK)], MARK, "two lifetimes"),
        (SONNET, [message("user", 4, MARK)], {}, "empty text"),
        (SONNET, [message("user", 10, BREAKPOINT)], {}, "doesn't take"),
        (SOL, [message("user")], MARK, "doesn't take"),
        (SOL, [message("user") | BREAKPOINT], {}, "only on a content part"),
        (SOL, [message("assistant", 10, BREAKPOINT)], {}, "own output"),
        (SOL, [message("user")], {"prompt_cache_options": {"ttl": "1h"}}, "can't be"),
        ("gpt-4o", [message("user", 10, MARK)], {}, "doesn't take"),
        ("deepseek-chat", [message("user")], {"prompt_cache_key": "a"}, "doesn't take"),
        ("gpt-4o", [message("tool") | {"tool_call_id": "a"}], {}, "answers no call"),
        ("gpt-4o", [{"role": "assistant", "tool_calls": [TOOL_CALL]}], {}, "no result"),
    ],
)
def test_what_the_vendor_refuses_is_refused(ask, model, messages, fields, reason):
    with pytest.raises(Refused, match=reason):
        ask(model, *messages, **fields)


def test_a_refusal_is_a_400_and_is_not_billed(stand_in):
    with serving(stand_in) as url:
        response = httpx2.post(f"{url}/chat/completions", json={"model": SOL, "messages": []})
    assert (response.status_code, stand_in.bill) == (400, 0)


@pytest.mark.parametrize("shape", traffic.SHAPES)
def test_traffic_is_seeded_and_interleaved(shape):
    calls = traffic.generate(shape)
    assert calls == traffic.generate(shape) != traffic.generate(shape, seed=2)
    assert len(list(itertools.groupby(call.conversation for call in calls))) > 3


def test_the_stand_in_and_the_traffic_import_nothing_from_ctxdash():
    folder = Path(__file__).parent
    for path in [*folder.glob("stand_in/*.py"), folder / "traffic.py", folder / "prose.py"]:
        assert not re.search(r"(from|import) ctxdash", path.read_text()), path
