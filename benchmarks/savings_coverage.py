"""How often does the Savings page's 95% interval hold the true change in the bill?

    python benchmarks/savings_coverage.py

For each kind of traffic, invented conversations are billed both whole and under a policy, by a
provider that shares no code with ctxdash, and both versions are ingested. Each trial draws the two
sides from that pool and compares them as the page does.

A cell gives two percentages: how often the interval held the change for the very conversations
under the policy, which is what the dollars saved rest on, and how often it held the change over
the whole pool. The bias and the median width, in points of the bill, are for the largest sides.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.forecast.scratch import set_up_django
from tests.savings.simulation import SHAPES, Twins, ingest_twins, measure_coverage, true_change

# Conversations with full history, and under the policy. The largest come last.
SIDES = ((20, 20), (100, 100), (20, 180), (180, 20), (500, 500))


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--traffic", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--pool", type=int, default=300, help="conversations of each kind")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    if min(options.pool, options.trials) < 1:
        parser.error("--pool and --trials must be at least 1")
    return options


def row(name: str, pool: list[Twins], trials: int, has_holdout: bool) -> str:
    cells = [name, "holdout" if has_holdout else "before", f"{true_change(pool):+.0%}"]
    for control, treated in SIDES:
        coverage = measure_coverage(
            pool, control=control, treated=treated, trials=trials, has_holdout=has_holdout
        )
        cells.append(f"{100 * coverage.of_dollars:.0f} / {100 * coverage.of_traffic:.0f}")
    cells += [f"{100 * coverage.bias:+.1f}", f"{100 * coverage.width:.0f}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    options = read_options()
    set_up_django()
    from ctxdash.services.projects import ensure_project

    sides = " | ".join(f"{control}:{treated}" for control, treated in SIDES)
    print(f"| Traffic | Against | Truth | {sides} | Bias | Width |")
    for number, name in enumerate(options.traffic):
        project = ensure_project(f"traffic-{number}")
        pool = ingest_twins(project, SHAPES[name], options.pool, options.seed)
        for has_holdout in (True, False):
            print(row(name, pool, options.trials, has_holdout), flush=True)


if __name__ == "__main__":
    main()
