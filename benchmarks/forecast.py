"""Is replay's forecast within 5 points of the bill that a policy really runs up?

    python benchmarks/forecast.py
    python benchmarks/forecast.py --model claude-haiku-4-5 --traffic chat --marks top-level

Invented traffic goes through the gateway with full history, and `ctxdash replay` forecasts each
policy from that log. The same traffic then goes through the gateway under each policy, to a
stand-in provider that caches and bills by the vendors' rules and shares no code with ctxdash.
Figures are percentages of full history's bill. Exits with 1 if a forecast is off by more than
5 points, or the provider refuses a call.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.forecast.gateway import CallFailed
from tests.forecast.harness import THRESHOLDS, Scenario, comparing, marks_taken_by
from tests.forecast.results import HEADING, summary
from tests.forecast.scratch import set_up_django
from tests.forecast.stand_in.models import MODELS
from tests.forecast.traffic import MARKS, SHAPES


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--traffic", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--strategy", nargs="+", choices=THRESHOLDS, default=list(THRESHOLDS))
    parser.add_argument(
        "--cache", nargs="+", choices=["off", "auto", "5m", "1h"], default=["off", "auto"]
    )
    parser.add_argument(
        "--marks",
        nargs="+",
        choices=MARKS,
        help="the app's own cache marks (default: one way for each model and traffic, in rotation)",
    )
    parser.add_argument("--seed", type=int, default=1, help="changes the traffic and the rotation")
    parser.add_argument("--conversations", type=int, default=3, choices=range(1, 51), metavar="N")
    return parser.parse_args()


def scenarios(options: argparse.Namespace) -> Iterator[Scenario]:
    for model, shape in itertools.product(options.model, options.traffic):
        taken = marks_taken_by(model)
        if options.marks:
            chosen = [marks for marks in options.marks if marks in taken]
        else:
            # By place in the whole grid, so that a slice repeats the whole run's figures.
            place = list(MODELS).index(model) + list(SHAPES).index(shape) + options.seed
            chosen = [taken[place % len(taken)]]
        for marks in chosen:
            yield Scenario(model, shape, marks, options.seed, options.conversations)


def columns(model: str, shape: str, marks: str) -> str:
    return f"{model:<19}{shape:<18}{marks:<13}"


def main() -> None:
    options = read_options()
    chosen = list(scenarios(options))
    if not chosen:
        sys.exit("None of those models takes those marks.")
    set_up_django()
    results = []
    failures = 0
    print(columns("model", "traffic", "app's marks") + HEADING)
    with comparing() as compare:
        for scenario in chosen:
            comparison = compare(scenario)
            start = columns(scenario.model, scenario.shape, scenario.marks)
            for cache, strategy in itertools.product(options.cache, options.strategy):
                try:
                    results.append(comparison.result(strategy, cache))
                except CallFailed as failure:
                    failures += 1
                    print(f"{start}{strategy}, {cache}: {failure}  !", flush=True)
                else:
                    print(f"{start}{results[-1]}", flush=True)
    if results:
        print(f"\n{summary(results)}")
    if failures:
        print(f"Runs stopped by a failed call: {failures}.")
    if failures or not all(result.holds for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
