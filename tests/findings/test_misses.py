"""Which calls missed the cache, why, and what that cost."""

import pytest

from ctxdash.findings import miss_wording
from ctxdash.replay.caching.misses import cache_misses
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import Call, Conversation
from tests.builders import calls_tool, result, sized, system, textbook_chat, user
from tests.findings.logs import MARK, billed, claude_chat, request, size

FIRST, SECOND, THIRD = (size(request(turn)) for turn in (1, 2, 3))


@pytest.fixture
def misses(record):
    def run(*records):
        record(*records)
        return cache_misses(ConversationLoader().load(Conversation.objects.get()))

    return run


def causes(found):
    return [(miss.call.number, miss.cause, *miss.other_causes) for miss in found]


def two_good_calls(model="claude-sonnet-4-5"):
    return billed(request(1), model=model), billed(request(2), FIRST, model=model, minute=1)


def test_a_cache_that_works_has_no_misses(misses):
    assert misses(*claude_chat()) == []


def test_estimated_usage_has_none(misses):
    assert misses(textbook_chat(20)) == []


@pytest.mark.parametrize("model", ["gpt-3.5-turbo", "shop-bot"])
def test_a_model_with_no_known_cache_has_none(misses, model):
    assert misses(*(billed(request(n), model=model, minute=n) for n in range(1, 5))) == []


@pytest.mark.parametrize(("minute", "cause"), [(7, "expired"), (5, "unexplained")])
def test_a_rewrite_costs_the_write_price_less_the_read_price(misses, minute, cause):
    [miss] = misses(*two_good_calls(), billed(request(3), minute=minute))
    assert (miss.call.number, miss.cause, miss.tokens, miss.is_whole) == (3, cause, SECOND, True)
    assert miss.dollars == pytest.approx(SECOND * (3.75 - 0.30) / 1e6)


@pytest.mark.parametrize(
    ("for_an_hour", "minute", "cause"),
    [(FIRST, 30, "unexplained"), (FIRST, 61, "expired"), (2000, 30, "expired")],
)
def test_the_lifetime_is_that_of_the_last_mark(misses, for_an_hour, minute, cause):
    found = misses(billed(request(1), for_an_hour=for_an_hour), billed(request(2), minute=minute))
    assert causes(found) == [(2, cause)]


def test_a_long_pause_explains_a_miss_where_no_lifetime_is_published(misses):
    calls = [billed(request(n, 5000), model="gemini-2.5-pro", minute=90 * n) for n in (1, 2)]
    assert causes(misses(*calls)) == [(2, "expired")]


def test_slow_early_turns_are_not_taken_for_a_high_minimum(misses):
    slow = [billed(request(n), model="gpt-4o", minute=60 * n) for n in (1, 2, 3)]
    quick = billed(request(4), THIRD, model="gpt-4o", minute=181)
    assert causes(misses(*slow, quick)) == [(2, "expired"), (3, "expired")]


def test_a_provider_that_never_caches_is_not_said_to_expire(misses):
    minutes = enumerate([0, 1, 2, 60], 1)
    found = misses(*(billed(request(n), model="gpt-4o", minute=at) for n, at in minutes))
    assert causes(found) == [(2, "unexplained"), (3, "unexplained"), (4, "unexplained")]
    assert "the host has no cache, or the log leaves it out" in miss_wording.explanation(found)


@pytest.mark.parametrize(("caches", "tokens"), [("nothing", FIRST), ("system", FIRST - 2000)])
def test_history_with_no_mark(misses, caches, tokens):
    found = misses(*claude_chat(turns=3, caches=caches))
    assert causes(found) == [(2, "no_mark"), (3, "no_mark")]
    assert found[0].dollars == pytest.approx(tokens * (3 - 0.30) / 1e6)


def test_a_mark_that_never_reached_the_provider(misses):
    records = claude_chat(turns=4, caches="nothing")
    for each in records:
        each["request"] |= MARK
    assert "proxies" in miss_wording.remedy(misses(*records))


def test_a_mark_too_many_blocks_away(misses):
    ids = [f"t{n}" for n in range(12)]
    first = billed(request(1))
    first["response"]["choices"][0]["message"] = calls_tool(*ids)
    [miss] = misses(first, billed([*request(1), calls_tool(*ids), *map(result, ids)], minute=1))
    assert (miss.cause, miss.is_out_of_reach) == ("no_mark", True)


def test_a_log_without_writes_is_not_taken_for_a_lack_of_marks(misses):
    reads = enumerate([(0, 0), (FIRST, 1), (SECOND, 2), (0, 20), (0, 40)], 1)
    found = misses(*(billed(request(n), read, 0, minute=at) for n, (read, at) in reads))
    assert causes(found) == [(4, "expired"), (5, "expired")]


def test_under_the_minimum(misses):
    calls = [billed(request(n), 0, 0, "claude-haiku-4-5", n) for n in (1, 2)]
    [miss] = misses(*calls)
    assert (miss.cause, miss.minimum) == ("under_minimum", 4096)


def test_another_model(misses):
    found = misses(*two_good_calls(), billed(request(3), model="claude-opus-4-1", minute=2))
    assert causes(found) == [(3, "other_model")]


def test_a_changed_system_prompt(misses):
    [miss] = misses(*two_good_calls(), billed(request(3, salt=1), minute=2))
    assert (miss.cause, miss.changed_message) == ("prefix_changed", 0)
    assert miss.tokens == pytest.approx(SECOND, abs=5)


def test_changed_tools(misses):
    third = billed(request(3), minute=2)
    third["request"]["tools"] = [{"type": "function", "function": {"name": "refund"}}]
    [miss] = misses(*two_good_calls(), third)
    assert miss.cause == "prefix_changed"
    assert miss_wording.changed_part(miss) == "the list of tools"


def test_an_edited_message_is_named_and_its_new_text_is_no_miss(misses):
    edited = request(3)
    edited[1] = user(sized(500, 77))
    [miss] = misses(*two_good_calls("gpt-4o"), billed(edited, 2000, model="gpt-4o", minute=2))
    assert (miss.cause, miss.changed_message) == ("prefix_changed", 1)
    assert miss.tokens == pytest.approx(1000, abs=5)


def test_new_passages_in_a_system_prompt_are_no_miss(misses):
    def asked(turn):
        passages = "".join(f"<chunk>{sized(600, turn * 10 + n)}</chunk>" for n in range(3))
        return [system(sized(1500) + passages), *request(turn)[1:]]

    [miss] = misses(*(billed(asked(turn), minute=turn) for turn in (1, 2)))
    assert miss.tokens == pytest.approx(1500 + 500, abs=30)


@pytest.mark.parametrize(
    ("minute", "expected"), [(2, (3, "cut")), (30, (3, "expired", "cut"))], ids=["quick", "slow"]
)
def test_the_apps_own_cut_costs_nothing_more_after_a_pause(misses, minute, expected):
    window = [request(3)[0], *request(3)[3:]]
    assert causes(misses(*two_good_calls(), billed(window, minute=minute))) == [expected]


def test_a_cut_that_keeps_the_opening_request(misses):
    good = [*two_good_calls("gpt-4o"), billed(request(3), SECOND, model="gpt-4o", minute=2)]
    kept = [*request(4)[:2], *request(4)[4:]]
    assert causes(misses(*good, billed(kept, FIRST, model="gpt-4o", minute=3))) == [(4, "cut")]


def test_a_live_cut_is_judged_by_what_was_billed(record):
    """The log holds the full history, and the usage of what the gateway sent."""
    records = [*two_good_calls()]
    for turn, read in ((3, 0), (4, THIRD - 1000)):
        sent = [request(turn)[0], *request(turn)[3:]]
        records.append(billed(sent, read, minute=turn))
        records[-1]["request"]["messages"] = request(turn)
    record(*records)
    for call in Call.objects.order_by("timestamp")[2:]:
        call.side = "policy"
        call.tokens_before = call.input_tokens + 1000
        call.tokens_after = call.input_tokens
        call.scale = 1
        call.save()
    [miss] = cache_misses(ConversationLoader().load(Conversation.objects.get()))
    assert (miss.call.number, miss.cause) == (3, "cut")
    assert miss.tokens == pytest.approx(SECOND - 1000, abs=5)
    assert "live policy" in miss_wording.explanation([miss])


def test_a_change_and_a_pause_are_both_named(misses):
    found = misses(*two_good_calls(), billed(request(3, salt=1), minute=30))
    assert causes(found) == [(3, "prefix_changed", "expired")]


def test_a_small_late_edit_does_not_hide_a_missing_mark(misses):
    edited = request(4)
    edited[5] = user(sized(500, 77))
    found = misses(*claude_chat(turns=3, caches="nothing"), billed(edited, 0, 0, minute=4))
    assert causes(found)[-1] == (4, "no_mark", "prefix_changed")


def test_a_side_call_neither_misses_nor_makes_the_next_one_miss(misses):
    title = billed([system("Write a title."), user(sized(1500, 9))], minute=1.5)
    assert misses(*two_good_calls(), title, billed(request(3), SECOND, minute=2)) == []


def test_asking_an_edited_question_again_is_no_changed_prefix(misses):
    again = [*request(2)[:-1], user(sized(500, 77))]
    assert causes(misses(*two_good_calls(), billed(again, minute=30))) == [(3, "expired")]
