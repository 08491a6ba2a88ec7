"""Compares a policy's forecast with the stand-in's bill for the same traffic under that policy."""

import math
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from unittest import mock

from tests.forecast import traffic
from tests.forecast.gateway import gateway_to, new_project, replay
from tests.forecast.results import Result, forecast_of
from tests.forecast.stand_in.models import MODELS
from tests.forecast.stand_in.provider import Provider, serving

# A day on which the stand-in's prices were the list's.
START = datetime(2026, 12, 12, 9, tzinfo=UTC)

THRESHOLDS = {
    "full": "",
    "window": "--max-turns 3",
    "summary": "--max-turns 2 --summary-at 9",
    "budget": "--max-input-tokens {token_cap}",
    "selective": "--max-turns 2 --top-k 3",
    "layered": "--max-turns 2 --summary-at 7",
    "agent": "--keep-steps 3 --working-set-steps 16",
}


@dataclass(frozen=True)
class Scenario:
    model: str
    shape: str
    marks: str = "none"
    seed: int = 1
    conversations: int = 3

    def flags(self, strategy, cache):
        thresholds = THRESHOLDS[strategy].format(token_cap=traffic.SHAPES[self.shape].token_cap)
        flags = ["--strategy", strategy, *thresholds.split()]
        return flags if cache == "off" else [*flags, "--cache", cache]


def marks_taken_by(model):
    """The ways of marking a request that the model accepts."""
    field = MODELS[model].new_cache().mark_field
    if field is None:
        return ["none"]
    return [m for m in traffic.MARKS if m != "top-level" or field in MODELS[model].fields]


class Comparison:
    """One scenario, logged with full history, against which policies are forecast and measured."""

    def __init__(self, gateway, provider, scenario):
        self._gateway = gateway
        self._provider = provider
        self._scenario = scenario
        self._calls = traffic.generate(scenario.shape, scenario.seed, scenario.conversations)
        self._logs = {}

    def result(self, strategy, cache="off"):
        flags = self._scenario.flags(strategy, cache)
        # The other strategies must do without text, as they do by default.
        log, full_bill = self._log(keeps_text=strategy == "selective")
        report = replay(log, flags)
        logged_bill = report["before"]["cost_usd"]
        if not math.isclose(logged_bill, full_bill, rel_tol=0.001):
            raise AssertionError(f"ctxdash logged ${logged_bill} of a bill of ${full_bill}")
        if (strategy, cache) == ("full", "off"):
            bill = full_bill
        else:
            bill = self._play(new_project(flags))
        return Result(f"{strategy}, {cache}", forecast_of(report), 100 * bill / full_bill)

    def _log(self, keeps_text):
        if keeps_text not in self._logs:
            project = new_project(self._scenario.flags("full", "off"), keeps_text)
            self._logs[keeps_text] = project, self._play(project)
        return self._logs[keeps_text]

    def _play(self, project):
        """Sends every call at its own time, starting with empty caches, and returns the bill."""
        model, marks = self._scenario.model, self._scenario.marks
        mark_field = MODELS[model].new_cache().mark_field
        self._provider.reset()
        for call in self._calls:
            self._provider.now = START.timestamp() + call.at
            self._provider.reply = call.reply
            self._gateway.send(project, call.conversation, call.body(model, marks, mark_field))
        return self._provider.bill


@contextmanager
def standing_in():
    """Yields the gateway, and the provider behind it. Django's clock is the stand-in's."""
    provider = Provider()
    provider.now = START.timestamp()

    def now():
        return datetime.fromtimestamp(provider.now, UTC)

    with (
        serving(provider) as url,
        gateway_to(url) as gateway,
        mock.patch("django.utils.timezone.now", now),
    ):
        yield gateway, provider


@contextmanager
def comparing():
    """Yields a function from a scenario to its comparison."""
    with standing_in() as (gateway, provider):
        yield lambda scenario: Comparison(gateway, provider, scenario)
