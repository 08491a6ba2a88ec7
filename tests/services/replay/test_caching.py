"""The forecast of each kind of cache, against figures worked out by hand."""

from datetime import timedelta
from decimal import Decimal

import pytest

from ctxdash.replay import Report, replay
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import CacheRule, Call, Conversation, ModelPrice, Upstream
from ctxdash.trim import Policy
from tests.builders import (
    START,
    assistant,
    call,
    claude_usage,
    failed_call,
    sized,
    system,
    usage,
    user,
)

SONNET = "claude-sonnet-4-5"
SYSTEM_TOKENS = 2000


def prompt_tokens(turn):
    return SYSTEM_TOKENS + 500 + 1000 * turn


def conversation(billed, model=SONNET, turns=8, minutes=1, **request_fields):
    """A system prompt of 2,000 tokens, then 500 in and 500 out a turn."""
    messages = [system(sized(SYSTEM_TOKENS - 3))]
    records = []
    for turn in range(turns):
        messages.append(user(sized(500, turn)))
        reply = sized(500, 100 + turn)
        record = call(list(messages), reply, model, billed(turn), turn * minutes)
        record["request"] |= request_fields
        records.append(record | {"conversation_id": "c"})
        messages.append(assistant(reply))
    return records


def system_prompt_cached(turn):
    plain = prompt_tokens(turn) - SYSTEM_TOKENS
    if turn == 0:
        return claude_usage(plain, written=SYSTEM_TOKENS)
    return claude_usage(plain, read=SYSTEM_TOKENS)


def tail_cached(turn):
    read = prompt_tokens(turn - 1) if turn else 0
    return claude_usage(read=read, written=prompt_tokens(turn) - read)


def prefix_cached(turn):
    return usage(prompt_tokens(turn), cached=prompt_tokens(turn - 1) if turn else 0)


def breakpoint_cached(turn):
    counts = prefix_cached(turn)
    details = counts["prompt_tokens_details"]
    details["cache_write_tokens"] = prompt_tokens(turn) - details["cached_tokens"]
    return counts


def loaded():
    return ConversationLoader().load(Conversation.objects.get())


def reads(policy):
    return [result.cache_read_tokens for result in replay(loaded(), policy)]


def figures(policy):
    return Report(policy).add_all([loaded()]).figures()


def test_one_more_mark_caches_the_history(record):
    record(*conversation(system_prompt_cached))
    policy = Policy("full", cache="5m")
    assert reads(policy) == [0, *map(prompt_tokens, range(7))]
    # All is written once at $3.75 a million, and read at $0.30.
    by_hand = (prompt_tokens(7) * 3.75 + sum(map(prompt_tokens, range(7))) * 0.3) / 1e6
    forecast = figures(policy)
    assert forecast.after.cost_usd == pytest.approx(by_hand)
    assert (forecast.trimmed_calls, forecast.marked_calls, forecast.cost_range) == (0, 8, None)


def test_with_only_the_tail_marked_a_cut_loses_the_system_prompt_too(record):
    record(*conversation(tail_cached, cache_control={"type": "ephemeral"}))
    assert reads(Policy("window", 2))[3:] == [0] * 5
    assert reads(Policy("window", 2, cache="auto"))[3:] == pytest.approx([SYSTEM_TOKENS] * 5, abs=3)


def test_gpt_5_6_reads_nothing_after_a_cut_where_gpt_4o_reads_the_system_prompt(record):
    record(*conversation(breakpoint_cached, "gpt-5.6-sol"))
    assert reads(Policy("window", 2))[-1] == 0
    Conversation.objects.all().delete()
    record(*conversation(prefix_cached, "gpt-4o"))
    assert reads(Policy("window", 2))[-1] == 15 * 128


def test_nothing_under_a_models_minimum_is_credited(record):
    record(*conversation(lambda turn: claude_usage(prompt_tokens(turn)), "claude-haiku-4-5"))
    assert reads(Policy("full", cache="5m"))[:4] == [0, 0, 0, prompt_tokens(2)]


def test_pauses_outlast_the_short_lifetime_and_not_the_long_one(record):
    record(*conversation(lambda turn: claude_usage(prompt_tokens(turn)), minutes=10))
    short, auto, long = (figures(Policy("full", cache=cache)) for cache in ("5m", "auto", "1h"))
    assert short.after.cache_read_tokens == 0
    assert short.after.cost_usd == pytest.approx(1.25 * short.before.cost_usd)
    assert long.after.cache_read_tokens == sum(map(prompt_tokens, range(7)))
    assert long.after.cost_usd < auto.after.cost_usd < auto.before.cost_usd


def test_calls_stored_without_their_marks_are_read_from_their_usage(record):
    record(*conversation(tail_cached, cache_control={"type": "ephemeral"}))
    policy = Policy("window", 2)
    noted = figures(policy)
    Call.objects.update(cache_marks=None)
    inferred = figures(policy)
    assert inferred.after == noted.after
    assert (noted.cost_range, inferred.cost_range.doubts) == (None, ["unknown_marks"])


def test_unknown_rules_give_a_range_until_the_admin_says_them(record):
    ModelPrice.objects.create(
        model="shop-bot", input_rate=1, cache_read_rate=Decimal("0.1"), output_rate=1
    )
    record(*conversation(prefix_cached, "shop-bot"))
    policy = Policy("window", 2)
    unknown = figures(policy)
    assert "unknown_rules" in unknown.cost_range.doubts
    assert unknown.cost_range.high_usd > unknown.after.cost_usd
    assert any("cache rules are unknown" in note for note in unknown.notes)

    CacheRule.objects.create(model="shop-bot", kind="prefix", minimum=1)
    assert figures(policy).cost_range is None
    assert reads(policy)[-1] == SYSTEM_TOKENS


def test_a_log_that_contradicts_the_rules_gives_a_range(record):
    def misses_every_other_call(turn):
        counts = system_prompt_cached(turn % 2)
        return counts | {"input_tokens": prompt_tokens(turn) - SYSTEM_TOKENS}

    record(*conversation(misses_every_other_call))
    forecast = figures(Policy("full", cache="5m"))
    assert "contradicted" in forecast.cost_range.doubts
    assert forecast.cost_range.high_usd > forecast.after.cost_usd


def test_a_call_that_was_marked_live_is_set_against_the_apps_own_request(record):
    records = conversation(tail_cached)
    for each in records:
        sent = each["request"]["messages"]
        each["trim"] = {"tokens_before": 1, "history": list(sent)}
        block = {
            "type": "text",
            "text": sent[-1]["content"],
            "cache_control": {"type": "ephemeral"},
        }
        sent[-1] = user([block])
    record(*records)
    forecast = figures(Policy("full", cache="5m"))
    assert forecast.before.cost_usd == pytest.approx(sum(map(prompt_tokens, range(8))) * 3 / 1e6)
    assert forecast.after.cost_usd == pytest.approx(float(Conversation.objects.get().cost_usd))


def test_misses_after_pauses_do_not_raise_the_minimum(record):
    def cached_from_the_fifth_call(turn):
        return prefix_cached(turn) if turn > 3 else usage(prompt_tokens(turn))

    records = conversation(cached_from_the_fifth_call, "gpt-4o")
    for hours, each in zip((4, 3, 2), records, strict=False):
        each["timestamp"] = (START - timedelta(hours=hours)).isoformat()
    record(*records)
    assert {logged.rules.minimum for logged in loaded().cache.likeliest.logged} == {1024}


def test_a_call_follows_the_one_that_it_answers_and_not_a_side_call(record):
    first, second = conversation(prefix_cached, "gpt-4o", turns=2, minutes=2)
    second["request"]["messages"][0] = system("It is now a little later.")
    title = call([user("Give this a title")], usage=usage(12), minute=1, conversation_id="c")
    record(first, title, second)
    assert [prepared.follows for prepared in loaded().calls] == [None, 0, 0]


def test_a_call_to_another_model_leaves_the_first_ones_cache_in_place(record):
    records = conversation(lambda turn: claude_usage(prompt_tokens(turn)), turns=4)
    records[2]["request"]["model"] = "claude-opus-4-1"
    record(*records)
    assert reads(Policy("full", cache="5m")) == [0, prompt_tokens(0), 0, prompt_tokens(1)]


def test_the_first_turns_entry_is_still_there_for_a_late_cut(record):
    record(*conversation(breakpoint_cached, "gpt-5.6-sol", turns=14))
    assert reads(Policy("layered", 2, 12))[13] == prompt_tokens(0)


def undated(records):
    return [
        {name: value for name, value in each.items() if name != "timestamp"} for each in records
    ]


def test_without_timestamps_a_rewritten_prompt_is_a_pause_that_an_hour_outlasts(record):
    def expires_twice(turn):
        return claude_usage(written=prompt_tokens(turn)) if turn % 3 == 0 else tail_cached(turn)

    record(*undated(conversation(expires_twice, cache_control={"type": "ephemeral"})))
    policy = Policy("full", cache="1h")
    assert reads(policy) == [0, *map(prompt_tokens, range(7))]
    assert figures(policy).cost_range is None


def test_without_timestamps_or_caching_the_range_reaches_a_pause_before_every_turn(record):
    record(*undated(conversation(lambda turn: claude_usage(prompt_tokens(turn)))))
    forecast = figures(Policy("full", cache="5m"))
    assert forecast.cost_range.doubts == ["unknown_pauses"]
    assert forecast.cost_range.high_usd == pytest.approx(1.25 * forecast.before.cost_usd)


@pytest.mark.parametrize(("other_call", "first_read"), [(call, SYSTEM_TOKENS), (failed_call, 0)])
def test_only_a_billed_call_of_another_conversation_caches_the_system_prompt(
    record, other_call, first_read
):
    request = [system(sized(SYSTEM_TOKENS - 3)), user("Hello")]
    other = other_call(request, model=SONNET, usage=claude_usage(2005), minute=-1)
    record(other, *conversation(lambda turn: claude_usage(prompt_tokens(turn))))
    prepared = ConversationLoader().load(Conversation.objects.get(name="c"))
    [first, *_] = replay(prepared, Policy("full", cache="5m"))
    assert first.cache_read_tokens == pytest.approx(first_read, abs=3)


@pytest.mark.parametrize(
    ("opening", "is_read", "doubts"),
    [(4090, False, []), (4110, True, ["near_minimum"]), (4500, True, [])],
)
def test_a_system_prompt_near_the_minimum_gets_no_sure_credit(record, opening, is_read, doubts):
    def billed(turn):
        """The provider counts `opening` tokens for our 2,000, and a little more for each turn."""
        sizes = [opening + 500 + 1010 * each for each in (turn - 1, turn)]
        read = sizes[0] if turn else 0
        return claude_usage(read=read, written=sizes[1] - read)

    records = conversation(billed, "claude-haiku-4-5", cache_control={"type": "ephemeral"})
    record(*records)
    policy = Policy("window", 2, cache="5m")
    assert bool(reads(policy)[-1]) == is_read
    cost_range = figures(policy).cost_range
    assert (cost_range.doubts if cost_range else []) == doubts


@pytest.mark.parametrize(
    ("raw_usage", "takes_marks"),
    [({"input_tokens": 2500, "output_tokens": 500}, True), (usage(2500), False)],
)
def test_at_anthropic_only_native_gateway_calls_can_be_marked(record, raw_usage, takes_marks):
    Upstream.objects.create(name="anthropic", base_url="https://api.anthropic.com/v1")
    record(*conversation(lambda turn: raw_usage, turns=1))
    rules = loaded().calls[0].stored.cache_rules
    Call.objects.update(side="shadow")
    expected = rules if takes_marks else rules.without_additions()
    assert rules != rules.without_additions()
    assert loaded().calls[0].stored.cache_rules == expected
