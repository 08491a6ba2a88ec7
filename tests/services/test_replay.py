import json
from decimal import Decimal

import pytest

from ctxdash.services.replays import Replayer, billed_calls
from ctxdash.store.models import Conversation, ModelPrice
from ctxdash.trim import Policy
from tests.builders import assistant, call, chat, claude_usage, sized, textbook_chat, usage, user

WINDOW = Policy("window", max_turns=2)


def report(policy, **options):
    return Replayer(policy, **options).report(Conversation.objects.all())


def replayed(policy):
    conversation = Conversation.objects.get()
    return Replayer(policy).replay(conversation, list(billed_calls(conversation)))


def cached_chat(turns, served=1.0, **more):
    """1,000 tokens a turn, of which the provider serves a share from its cache."""
    messages = []
    for turn in range(turns):
        previous = 1000 * turn - 500 if turn else 0
        billed = usage(1000 * turn + 503, 500, cached=round(served * previous), **more)
        messages += [user(sized(500, turn)), assistant(sized(500, turn), usage=billed)]
    return {"model": "gpt-4o", "messages": messages}


def test_full_replays_to_the_logged_bill(record):
    record(cached_chat(9, served=0.6), cached_chat(5, cost=0.02), textbook_chat(5))
    full = report(Policy("full"))
    assert full.before == full.after
    assert full.cost_after == sum(c.cost_usd for c in Conversation.objects.all())


def test_without_caching_a_window_saves_what_it_drops(record):
    record(textbook_chat(20))
    window = report(WINDOW)
    assert (window.before.input_tokens, window.after.input_tokens) == (
        58_500,
        550 + 800 + 18 * 1050,
    )
    assert window.saving == (58_500 - 20_250) * Decimal("2.5") / 10**6


def test_a_moving_window_can_halve_the_tokens_and_multiply_the_cost(record):
    history = [user(sized(5250, 1)), assistant(sized(5250, 1)), user(sized(9500, 2))]
    reply = sized(250)
    longer = [*history, assistant(reply), user(sized(247))]
    options = {"model": "claude-sonnet-4-5", "conversation_id": "c"}
    record(
        call(history, reply, usage=claude_usage(written=20_003), **options),
        call(longer, usage=claude_usage(read=20_000, written=500), minute=1, **options),
    )
    last = replayed(Policy("window", max_turns=1))[-1]
    assert (last.call.cost, last.cost) == (Decimal("0.007875"), Decimal("0.0375"))
    assert last.usage.input_tokens == 10_000


def test_a_stable_prefix_is_credited_with_the_share_that_was_really_served(record):
    record(cached_chat(8, served=0.5))
    at_the_fold, after_it = replayed(Policy("summary", 2, 4, summary_max_tokens=481))[5:7]
    assert (at_the_fold.usage.input_tokens, at_the_fold.usage.cache_read_tokens) == (3003, 0)
    assert (after_it.usage.input_tokens, after_it.usage.cache_read_tokens) == (4003, 1500)


def test_a_side_call_in_between_does_not_cool_the_cache(record):
    messages = cached_chat(8)["messages"]
    for turn in range(8):
        reply = messages[2 * turn + 1]
        main = call(
            messages[: 2 * turn + 1], reply["content"], usage=reply["usage"], minute=2 * turn
        )
        side = call([user(f"Give this a title {turn}")], usage=usage(12), minute=2 * turn + 1)
        record(main | {"conversation_id": "c"}, side | {"conversation_id": "c"})
    assert (
        replayed(Policy("summary", 2, 4, summary_max_tokens=481))[12].usage.cache_read_tokens
        == 3000
    )


def test_a_reported_cost_is_scaled_and_not_replaced_by_the_list_price(record):
    transcript = textbook_chat(4, reported=True)
    transcript["messages"][-1]["usage"]["cost"] = 2 * (1300 * 2.5 + 200 * 10) / 10**6
    record(transcript)
    assert replayed(WINDOW)[-1].cost == 2 * (1050 * Decimal("2.5") + 200 * 10) / 10**6


def test_summary_calls_are_charged_when_a_model_writes_them(record):
    record(textbook_chat(14))
    free, paid = report(Policy()), report(Policy(), summary_model="gpt-4o-mini")
    assert (free.summary_calls, paid.summary_calls) == (0, 1)
    # Five turns and the instruction go in; a summary at its cap comes out.
    charge = ((1250 + 150) * Decimal("0.15") + Policy.summary_max_tokens * Decimal("0.6")) / 10**6
    assert paid.cost_after - free.cost_after == charge


def test_an_unpriced_summary_model_leaves_the_bill_unknown(record):
    record(textbook_chat(14))
    assert report(Policy(), summary_model="shop-bot").as_dict()["after"]["cost_usd"] is None


def test_unpriced_calls_give_tokens_but_no_money(record):
    record(textbook_chat(9, model="shop-bot"))
    window = report(WINDOW)
    assert (window.before.cost, window.cost_after) == (None, None)
    assert "fewer input tokens; its effect on the bill is unknown" in window.verdict


def test_a_budget_uses_the_admins_input_limit(record):
    record(textbook_chat(9, model="shop-bot"))
    assert "no known input limit" in report(Policy("budget")).notes[-1]
    ModelPrice.objects.create(model="shop-bot", input_limit=2000)
    assert replayed(Policy("budget"))[-1].usage.input_tokens == 1300


def test_the_command_replays_the_active_policy_unless_given_flags(record, command):
    record(textbook_chat(20), call(chat(1)))
    command("policy", "set", "--strategy", "window", "--max-turns", "2")
    active = json.loads(command("replay", "--json").out)
    assert (active["policy"]["strategy"], active["after"]["input_tokens"]) == (
        "window",
        20_250 + 17,
    )
    assert active["before"]["cost_usd"] == pytest.approx(float(report(WINDOW).before.cost))
    assert (active["facts_needed"], active["facts_kept"]) == (None, None)
    flagged = json.loads(command("replay", "--max-turns", "3", "--json").out)
    assert flagged["policy"] == Policy(max_turns=3).as_dict()
    assert "65% fewer input tokens and saves $" in command("replay").out
