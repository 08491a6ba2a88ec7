"""Invented conversations, each billed both whole and under a policy, so that the saving is known.

The provider and the policy here share no code with ctxdash. The provider counts tokens its own way,
adds a fixed part that no log shows, and caches. Its calls reach the estimator by the real ingest.
"""

import io
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from ctxdash.formats import Identities, read_entries
from ctxdash.prompts.messages import MESSAGE_OVERHEAD, REQUEST_OVERHEAD
from ctxdash.savings.comparison import SavingsComparison
from ctxdash.savings.intervals import Change
from ctxdash.savings.measures import Measures

_START = datetime(2026, 3, 2, tzinfo=UTC)
_FEWEST_CACHED = 1024
_LONG_PAUSE_CHANCE = 0.1  # The cache is empty after one.
_NEVER = 10**6
_COUNT_NOISE = 0.05  # How far one message's count strays from the model's usual ratio.


class Model(NamedTuple):
    """Prices are dollars for a million tokens."""

    name: str
    input: float
    output: float
    cache_read: float
    cache_write: float
    tokens_per_ours: float
    unlogged_tokens: int


GPT = Model("gpt-4o", 2.5, 10, 1.25, 2.5, tokens_per_ours=1.4, unlogged_tokens=0)
MINI = Model("gpt-4o-mini", 0.15, 0.6, 0.075, 0.15, tokens_per_ours=0.85, unlogged_tokens=300)
CLAUDE = Model("claude-sonnet-4-5", 3, 15, 0.3, 3.75, tokens_per_ours=1.2, unlogged_tokens=400)


@dataclass(frozen=True)
class Shape:
    """A kind of traffic, and the policy on it. Sizes are typical ones, in ctxdash's tokens."""

    models: tuple[Model, ...]
    draw_turns: Callable[[random.Random], int]
    system: int
    question: int
    reply: int
    kept_turns: int
    cut_above: int  # With more earlier turns than this, all but `kept_turns` are dropped.
    app_marks_its_tail: bool = True  # If not, only its system prompt; the policy marks the rest.
    reply_growth: float = 1  # Under the policy.


def _even(dice: random.Random) -> int:
    return dice.randint(8, 16)


def _skewed(dice: random.Random) -> int:
    return min(40, 2 + int(dice.expovariate(1 / 7)))


def _heavy_tailed(dice: random.Random) -> int:
    return min(100, 1 + int(dice.lognormvariate(1.5, 1.1)))


SHAPES = {
    "short window, 1.4x": Shape((GPT,), _even, 300, 30, 120, kept_turns=1, cut_above=1),
    "chat, 0.85x + 300": Shape((MINI,), _skewed, 600, 40, 150, kept_turns=2, cut_above=6),
    "cached RAG, 1.2x + 400": Shape((CLAUDE,), _skewed, 900, 500, 90, kept_turns=2, cut_above=8),
    "heavy tail, 1.4x": Shape((GPT,), _heavy_tailed, 400, 40, 120, kept_turns=3, cut_above=3),
    "three models": Shape((GPT, MINI, CLAUDE), _skewed, 600, 80, 120, kept_turns=2, cut_above=6),
    "marks only": Shape(
        (CLAUDE,), _skewed, 900, 80, 150, kept_turns=0, cut_above=_NEVER, app_marks_its_tail=False
    ),
    "replies 15% longer": Shape(
        (GPT,), _skewed, 600, 40, 150, kept_turns=2, cut_above=6, reply_growth=1.15
    ),
}


class Said(NamedTuple):
    message: dict[str, str]
    our_tokens: int
    billed_tokens: int


class Script(NamedTuple):
    """What is said in one conversation, and when."""

    model: Model
    said: list[Said]  # The system prompt, then a question and a reply for each turn.
    follows_long_pause: list[bool]


class Twins(NamedTuple):
    """One conversation both ways: what it truly cost, and what ctxdash measured of it."""

    whole_cost: float
    trimmed_cost: float
    whole: Measures
    trimmed: Measures


def _invent(shape: Shape, seed: str, side: str) -> Script:
    dice = random.Random(seed)
    reply = shape.reply * (shape.reply_growth if side == "policy" else 1)
    model = dice.choice(shape.models)

    def say(role: str, typical: float) -> Said:
        words = 1 + int(typical * dice.lognormvariate(0, 0.4))
        text = f"{dice.randrange(1000):03}" + " word" * (words - 1)  # A token each.
        ours = words + MESSAGE_OVERHEAD
        billed = round(ours * model.tokens_per_ours * dice.gauss(1, _COUNT_NOISE))
        return Said({"role": role, "content": text}, ours, billed)

    turns = shape.draw_turns(dice)
    said = [say("system", shape.system)]
    for _ in range(turns):
        said += [say("user", shape.question), say("assistant", reply)]
    return Script(model, said, [dice.random() < _LONG_PAUSE_CHANCE for _ in range(turns)])


def _play(script: Script, shape: Shape, side: str) -> Iterator[tuple[dict[str, Any], float]]:
    """Yields each call's record, and its true cost."""
    model, said = script.model, script.said
    opening = model.unlogged_tokens + said[0].billed_tokens
    marks_tail = shape.app_marks_its_tail or side == "policy"
    first_kept = cached = 0
    for turn, follows_long_pause in enumerate(script.follows_long_pause):
        if side == "policy" and turn - first_kept > shape.cut_above:
            first_kept = turn - shape.kept_turns
            cached = opening
        history = said[: 2 * turn + 2]
        sent = [said[0], *history[1 + 2 * first_kept :]]
        reply = said[2 * turn + 2]
        prompt = model.unlogged_tokens + sum(each.billed_tokens for each in sent)
        read = 0 if follows_long_pause or cached < _FEWEST_CACHED else cached
        cached = prompt if marks_tail else opening
        written = cached - read if model is CLAUDE and cached >= _FEWEST_CACHED else 0
        cost = (prompt - read - written) * model.input + reply.billed_tokens * model.output
        cost += read * model.cache_read + written * model.cache_write
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": reply.billed_tokens,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        }
        tokens_before = REQUEST_OVERHEAD + sum(each.our_tokens for each in history)
        record = {
            "timestamp": (_START + timedelta(minutes=turn)).isoformat(),
            "request": {"model": model.name, "messages": [each.message for each in sent]},
            "response": {"choices": [{"message": reply.message}], "usage": usage},
            "trim": {"side": side, "tokens_before": tokens_before},
        }
        yield record, cost / 1e6


def ingest_twins(project: Any, shape: Shape, count: int, seed: int) -> list[Twins]:
    """Invents conversations, and records each of them on both sides."""
    from ctxdash.services.ingest.batches import ingest  # Needs Django to be set up.

    costs: dict[str, float] = {}
    lines = []
    for number in range(count):
        for side in ("holdout", "policy"):
            script = _invent(shape, f"{seed} {number}", side)
            name = f"{side}-{number}"
            for record, cost in _play(script, shape, side):
                costs[name] = costs.get(name, 0) + cost
                lines.append(json.dumps(record | {"conversation_id": name}))
    ingest(project, read_entries(io.BytesIO("\n".join(lines).encode()), Identities()), _fail)
    measured = {each.name: each.measured for each in project.conversations.all()}
    names = [(f"holdout-{number}", f"policy-{number}") for number in range(count)]
    return [Twins(costs[a], costs[b], measured[a], measured[b]) for a, b in names]


def _fail(problem: Any) -> None:
    raise RuntimeError(problem.cause)


def true_change(twins: list[Twins]) -> float:
    return sum(each.trimmed_cost for each in twins) / sum(each.whole_cost for each in twins) - 1


class Coverage(NamedTuple):
    of_traffic: float  # How often the interval held the change over all such traffic.
    of_dollars: float  # How often it held the change of the very conversations under the policy.
    bias: float
    width: float  # The median.


def measure_coverage(
    pool: list[Twins], *, control: int, treated: int, trials: int, has_holdout: bool = True
) -> Coverage:
    """Draws both sides from the pool many times, and checks the page's interval each time."""
    dice = random.Random(1)
    truth = true_change(pool)
    changes: list[Change] = []
    own_truths = []
    for _ in range(trials):
        under_policy = dice.choices(pool, k=treated)
        comparison = SavingsComparison(
            control=[each.whole for each in dice.choices(pool, k=control)],
            treated=[each.trimmed for each in under_policy],
            is_randomised=has_holdout,
        )
        assert comparison.cost_change
        changes.append(comparison.cost_change)
        own_truths.append(true_change(under_policy))
    return Coverage(
        of_traffic=sum(_holds(change, truth) for change in changes) / trials,
        of_dollars=sum(map(_holds, changes, own_truths)) / trials,
        bias=sum(change.value for change in changes) / trials - truth,
        width=sorted((change.high or 0) - (change.low or 0) for change in changes)[trials // 2],
    )


def _holds(change: Change, truth: float) -> bool:
    return change.low is not None and change.high is not None and change.low <= truth <= change.high
