from ctxdash.replay.engine import replay
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import Conversation
from ctxdash.trim import Policy
from tests.builders import assistant, calls_tool, result, sized, user


def replayed_tokens(policy):
    [replayed] = replay(ConversationLoader().load(Conversation.objects.get()), policy)
    return replayed.plan.tokens


def test_room_is_left_for_the_reply_live_and_in_replay(gateway):
    gateway.use("budget")
    messages = []
    for turn in range(13):
        messages += [user(sized(200, turn)), assistant(sized(200, 500 + turn))]
    gateway.ask([*messages, user("Go on.")], model="gpt-4", max_tokens=4000)
    [call] = gateway.calls(1)
    assert call.tokens_before + 4000 > 8192 > call.tokens_after + 4000
    assert replayed_tokens(Policy("budget")) == call.tokens_after


def test_resent_reasoning_is_capped_live_and_in_replay(gateway):
    gateway.use("budget", max_input_tokens=4000)
    messages = [user("Audit the stock.")]
    for step in "abcdefghij":
        messages += [calls_tool(step) | {"reasoning_content": " word" * 1000}, result(step)]
    gateway.ask(messages, model="deepseek-reasoner")
    [call] = gateway.calls(1)
    assert call.tokens_before > 10_000
    assert 1000 < call.tokens_after <= 4000
    assert replayed_tokens(Policy("budget", max_input_tokens=4000)) == call.tokens_after
