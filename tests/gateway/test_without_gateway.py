import runpy

from ctxdash.services.savings import savings_sides_of
from tests.builders import assistant, user
from tests.conftest import ROOT
from tests.gateway.conftest import turns


def test_the_released_example_follows_the_policy_and_fills_the_savings_page(
    gateway, provider, monkeypatch
):
    variables = {"CTXDASH_URL": gateway.url, "CTXDASH_KEY": gateway.key}
    for name, value in (
        variables | {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "x"}
    ).items():
        monkeypatch.setenv(name, value)
    reply = runpy.run_path(ROOT / "tests/release/without_gateway.py")["reply"]
    gateway.use("window", 0, rollout=50)
    for number in range(24):
        history = []
        for line in turns(1, 2):
            history.append(user(line))
            history.append(assistant(reply(f"c{number}", history)))

    comparison = savings_sides_of(gateway.project)[0].compare()
    lengths = [len(request["messages"]) for request in provider.requests[1::2]]
    assert (len(comparison.treated), len(comparison.control)) == (
        lengths.count(1),
        lengths.count(3),
    )
    assert all(each.tokens_after < each.tokens_before for each in comparison.treated)
