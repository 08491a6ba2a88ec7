"""No policy, and no change or failure of one, makes a provider refuse a good request.

A failure names its seed, and lists what happened before each call. To play that seed alone, set
CTXDASH_TEST_SEEDS=17:18; CTXDASH_TEST_SEEDS=200 plays 200 in each test.
"""

from dataclasses import replace

import pytest

from ctxdash.store.models import Call, ModelPrice
from ctxdash.trim import STRATEGIES, Policy
from tests.protocols.apps import APPS
from tests.protocols.paths import CACHES, Gateway, Library, Straight, random_policy
from tests.protocols.play import Failed, Play, seeds

every_api = pytest.mark.parametrize("api", APPS)
every_strategy = pytest.mark.parametrize("strategy", list(STRATEGIES))
GATEWAY_CALLS = 18
WINDOW = 6000
REPLY_ROOM = 3000


def play_all(plays, calls):
    """Plays each on its path, and fails with every failure. Gives how many calls were cut."""
    failures = []
    cut_calls = 0
    for play, path in plays:
        try:
            play.run(path, calls)
        except Failed as failure:
            failures.append(str(failure))
        cut_calls += play.cut_calls
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    return cut_calls


def first_policy(play, strategy, seed):
    """The first seeds go through the cache settings, and seed 0 is sure to have reason to cut."""
    cache = CACHES[(seed + list(STRATEGIES).index(strategy)) % len(CACHES)]
    policy = random_policy(play.rng, strategy, cache)
    if seed > 0:
        return policy
    if strategy in ("budget", "agent"):
        return replace(policy, max_messages=8)
    return replace(policy, max_turns=1, summary_at=2)


@every_api
def test_the_histories_are_good_as_the_app_sends_them(api):
    plays = [(Play(api, f"seed {seed}"), Straight()) for seed in seeds(3)]
    assert play_all(plays, calls=30) == 0


@every_strategy
@every_api
def test_nothing_is_refused_through_the_library(api, strategy):
    def plays():
        for seed in seeds(2):
            play = Play(api, f"{strategy} seed {seed}")
            yield play, Library(play, first_policy(play, strategy, seed))

    assert play_all(plays(), calls=30) or strategy == "full"


@every_strategy
@every_api
def test_nothing_is_refused_through_the_gateway(api, strategy, http, upstream):
    played = seeds(2 if api == "messages" else 1)  # Anthropic has the most rules.

    def plays():
        for seed in played:
            play = Play(api, f"{strategy} seed {seed}")
            yield play, Gateway(play, first_policy(play, strategy, seed), http, upstream)

    assert play_all(plays(), calls=GATEWAY_CALLS) or strategy == "full"
    assert not upstream.refusals  # Not even one that a second try hid from the app.
    assert Call.objects.exclude(purpose="summary").count() == GATEWAY_CALLS * len(played)


@every_api
def test_an_upstream_that_refuses_our_additions_fails_no_call(api, http, upstream):
    options = {"takes_marks": False}
    if api == "chat":
        options["takes_stream_options"] = False
    play = Play(api, "picky", marks=False, system_words=5000, **options)
    play.app.model = play.app.models[0]
    policy = Policy("window", max_turns=1, cache="5m")
    assert play_all([(play, Gateway(play, policy, http, upstream, calm=True))], calls=10)
    assert 1 <= len(upstream.refusals) <= len(options)


def play_with_long_replies(api, name):
    """Signed thinking is off, since a tool loop that has it can't be cut."""
    play = Play(api, name, thinks=False, window=WINDOW)
    play.app.model = "local"  # Some listed models have room for the reply beside their limit.
    play.app.fields = {play.app.output_field: REPLY_ROOM}
    return play


@pytest.mark.parametrize("strategy", ["budget", "layered", "agent"])
@every_api
def test_the_library_leaves_room_for_the_reply(api, strategy):
    def plays():
        for seed in seeds(1):
            play = play_with_long_replies(api, f"{strategy} seed {seed}")
            limits = {"input_limit": WINDOW, "max_output_tokens": REPLY_ROOM}
            yield play, Library(play, Policy(strategy), calm=True, **limits)

    assert play_all(plays(), calls=30)


@every_api
def test_the_gateway_leaves_room_for_the_reply(api, http, upstream):
    play = play_with_long_replies(api, "budget")
    ModelPrice.objects.create(model=play.app.model, input_limit=WINDOW)
    path = Gateway(play, Policy("budget"), http, upstream, calm=True)
    assert play_all([(play, path)], calls=20)
