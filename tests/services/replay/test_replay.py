import json
from decimal import Decimal
from itertools import accumulate

import pytest
from django.core.management import CommandError

from ctxdash.prompts.messages import read_messages
from ctxdash.replay import Report, replay
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import Conversation, ModelPrice, Project
from ctxdash.trim import Policy
from tests.builders import (
    assistant,
    call,
    calls_tool,
    chat,
    claude_usage,
    result,
    sized,
    system,
    textbook_chat,
    usage,
    user,
)

WINDOW = Policy("window", max_turns=2)


def report(policy, summary_model=""):
    loader = ConversationLoader(with_text=True, summary_model=summary_model)
    return Report(policy, summary_model, losses=99).add_all(
        map(loader.load, Conversation.objects.all())
    )


def replayed(policy):
    return replay(ConversationLoader(with_text=True).load(Conversation.objects.get()), policy)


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
    assert full.total.tokens_before == full.total.tokens_after
    assert full.cost_after == sum(c.cost_usd for c in Conversation.objects.all())


def test_without_caching_a_window_saves_what_it_drops(record):
    record(textbook_chat(20))
    window = report(WINDOW)
    assert (window.total.tokens_before, window.total.tokens_after) == (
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
    assert (last.call.stored.cost, last.cost) == (Decimal("0.007875"), Decimal("0.0375"))
    assert last.input_tokens == 10_000


def test_a_stable_prefix_is_credited_with_the_share_that_was_really_served(record):
    record(cached_chat(8, served=0.5))
    at_the_fold, after_it = replayed(Policy("summary", 2, 4, summary_max_tokens=481))[5:7]
    assert (at_the_fold.input_tokens, at_the_fold.cache_read_tokens) == (3003, 0)
    # Half of the 3,000 tokens that it repeats, in OpenAI's steps of 128.
    assert (after_it.input_tokens, after_it.cache_read_tokens) == (4003, 2944 / 2)


def test_a_side_call_in_between_does_not_cool_the_cache(record):
    messages = cached_chat(8)["messages"]
    for turn in range(8):
        reply = messages[2 * turn + 1]
        main = call(
            messages[: 2 * turn + 1], reply["content"], usage=reply["usage"], minute=2 * turn
        )
        side = call([user(f"Give this a title {turn}")], usage=usage(12), minute=2 * turn + 1)
        record(main | {"conversation_id": "c"}, side | {"conversation_id": "c"})
    assert replayed(Policy("summary", 2, 4, summary_max_tokens=481))[12].cache_read_tokens == 3000


def test_a_reported_cost_is_scaled_and_not_replaced_by_the_list_price(record):
    transcript = textbook_chat(4, reported=True)
    transcript["messages"][-1]["usage"]["cost"] = 2 * (1300 * 2.5 + 200 * 10) / 10**6
    record(transcript)
    assert replayed(WINDOW)[-1].cost == 2 * (1050 * Decimal("2.5") + 200 * 10) / 10**6


def test_summary_calls_are_charged_when_a_model_writes_them(record):
    record(textbook_chat(14))
    free, paid = report(Policy()), report(Policy(), summary_model="gpt-4o-mini")
    assert (free.total.summary_calls, paid.total.summary_calls) == (0, 1)
    # Five turns and the instruction go in; a summary at its cap comes out.
    charge = ((1250 + 150) * Decimal("0.15") + Policy.summary_max_tokens * Decimal("0.6")) / 10**6
    assert paid.cost_after - free.cost_after == charge


@pytest.mark.parametrize(
    ("own", "model"), [("", "gpt-4o"), ("gpt-4o-mini", "gpt-4o-mini"), ("Built-in", None)]
)
def test_the_projects_summary_model_comes_before_the_environments(
    record, command, settings, own, model
):
    settings.SUMMARY_MODEL = "gpt-4o"
    record(textbook_chat(14))
    Project.objects.update(own_summary_model=own)
    figures = json.loads(command("replay", "--strategy", "layered", "--json").out)
    assert figures["summaries"]["model"] == model


def test_an_unpriced_summary_model_leaves_the_bill_unknown(record):
    record(textbook_chat(14))
    assert report(Policy(), summary_model="shop-bot").figures().after.cost_usd is None


def test_unpriced_calls_give_tokens_but_no_money(record):
    record(textbook_chat(9, model="shop-bot"))
    window = report(WINDOW)
    assert (window.cost_before, window.cost_after) == (None, None)
    assert "fewer input tokens; its effect on the bill is unknown" in window.verdict


def test_a_budget_uses_the_admins_input_limit(record):
    record(textbook_chat(9, model="shop-bot"))
    assert "no known input limit" in report(Policy("budget")).notes[-1]
    ModelPrice.objects.create(model="shop-bot", input_limit=2000)
    assert replayed(Policy("budget"))[-1].input_tokens == 1300


def test_the_command_replays_the_active_policy_unless_given_flags(record, command):
    record(textbook_chat(20), call(chat(1)))
    command("policy", "set", "--strategy", "window", "--max-turns", "2")
    active = json.loads(command("replay", "--json").out)
    assert (active["policy"]["strategy"], active["after"]["input_tokens"]) == (
        "window",
        20_250 + 17,
    )
    assert active["before"]["cost_usd"] == pytest.approx(float(report(WINDOW).cost_before))
    assert (active["facts_needed"], active["facts_kept"]) == (0, 0)
    flagged = json.loads(command("replay", "--max-turns", "3", "--json").out)
    assert flagged["policy"] == Policy(max_turns=3).as_dict()
    assert "65% fewer input tokens and saves $" in command("replay").out


def test_a_system_prompt_that_ends_in_the_time_stays_cached_through_a_cut(record):
    messages = cached_chat(8)["messages"]
    for turn in range(8):
        request = [system(sized(5000) + f" {turn}"), *messages[: 2 * turn + 1]]
        billed = usage(5505 + 1000 * turn, cached=4992 if turn else 0)
        reply = messages[2 * turn + 1]["content"]
        record(call(request, reply, usage=billed, conversation_id="c", minute=turn))
    assert replayed(WINDOW)[-1].cache_read_tokens == 4992


def test_the_bill_splits_into_tokens_saved_cache_lost_and_summary_calls(record):
    record(cached_chat(12))
    split = report(Policy("summary", 2, 4), summary_model="gpt-4o-mini")
    parts = (split.saved_on_tokens, split.cache_lost, split.total.summary_cost)
    assert min(parts) > 0
    assert split.cost_before - parts[0] + parts[1] + parts[2] == split.cost_after


def shopping(turns=10):
    """The order number of turn 2 comes back in a tool call, and a price in the last reply."""
    messages = [system("Shop 55555."), *chat(turns)[1:]]
    messages[3] = user("It is order TH-48213, for 1,299.00 dollars.")
    lookup = calls_tool("TH-48213")
    return {
        "id": "shop",
        "messages": [*messages, lookup, result("x"), assistant("Shop 55555 owes $1299.")],
    }


def test_reused_facts_are_counted_with_no_text_stored(record):
    record(shopping())
    window = report(WINDOW)
    assert (window.total.facts_needed, window.facts_kept, window.total.lost_opening) == (2, 0, 8)
    assert [(loss.call_number, loss.kind, loss.stated_in_turn) for loss in window.losses] == [
        (10, "id", 2), (11, "amount", 2),
    ]  # fmt: skip
    assert report(Policy("window", max_turns=8)).facts_kept == 2


def test_pins_get_credit_with_a_caveat_and_a_summary_gets_none(record):
    record(shopping())
    layered, summary = (report(Policy(strategy, 2, 4)) for strategy in ("layered", "summary"))
    assert (layered.facts_kept, layered.total.lost_opening, summary.facts_kept) == (2, 0, 0)
    assert "by construction" in layered.recall_notes[0]
    assert "no credit" in summary.recall_notes[0]


def test_the_command_lists_which_call_would_lose_which_fact(record, command):
    record(shopping())
    first, _ = json.loads(
        command("replay", "--strategy", "window", "--max-turns", 2, "--json").out
    )["lost_facts"]
    assert (first["conversation_id"], first["turn"], first["kind"]) == ("shop", 10, "id")


def test_selective_says_that_it_needs_text_and_then_replays(record, command):
    record(shopping())
    with pytest.raises(CommandError, match="--keep-text"):
        command("replay", "--strategy", "selective")
    Project.objects.update(keep_text=True)
    record(shopping())
    selective = report(Policy("selective", max_turns=1))
    assert selective.facts_kept == 2
    assert selective.total.trimmed > 0


def test_the_age_limit_follows_the_calls_times(record):
    Project.objects.update(keep_text=True)
    record(textbook_chat(10))
    last = replayed(Policy("selective", max_turns=8, max_age_minutes=3))[-1]
    assert last.plan.message_count == 3 + 2 * 3 + 1


def test_pins_that_only_grow_stay_cached_through_a_cut_unless_the_cache_is_explicit(record):
    def run(name, model, billed):
        messages = [user(sized(1500))]
        for turn in range(12):
            codes = " ".join(f"name_{turn}_{n}" for n in range(40))
            messages += [assistant("ok"), user(f"<output>\n{codes}\n</output>")]
        sizes = list(accumulate(message.tokens for message in read_messages(messages)))
        for at in range(1, len(messages), 2):
            messages[at]["usage"] = billed(sizes[at - 1] + 3, sizes[at - 3] if at > 1 else 0)
        record({"id": name, "model": model, "messages": messages})
        trace = ConversationLoader().load(Conversation.objects.get(name=name))
        return replay(trace, Policy("layered", 1, 3))[10].cache_read_tokens  # At its third cut.

    automatic = run("a", "gpt-4o", lambda tokens, read: usage(tokens, cached=read))
    explicit = run(
        "b", "claude-sonnet-4-5", lambda tokens, read: claude_usage(0, read, tokens - read)
    )
    assert explicit == 1503  # The whole first prompt, which was written at its mark.
    assert automatic >= (1500 + 5 * 200) // 128 * 128  # It is read in steps.


def test_a_cut_saves_at_the_calls_own_rates_and_nothing_of_its_searches(record):
    def saving_and_bill(**terms):
        Conversation.objects.all().delete()
        messages = []
        for turn in range(8):
            billed = claude_usage(1000 * turn + 503, output=500) | terms
            messages += [user(sized(500, turn)), assistant(sized(500, turn), usage=billed)]
        record({"id": str(terms), "model": "claude-opus-4-8", "messages": messages})
        effect = report(WINDOW)
        return float(effect.saving), float(effect.total.bill)

    saving, bill = saving_and_bill()
    assert saving > 0
    assert saving_and_bill(speed="fast") == pytest.approx((2 * saving, 2 * bill))
    searching = saving_and_bill(server_tool_use={"web_search_requests": 5})
    assert searching == pytest.approx((saving, bill + 8 * 0.05))
