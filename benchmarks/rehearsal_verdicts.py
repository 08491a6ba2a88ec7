"""Measures how often a rehearsal gives each verdict, on a simulated model whose loss is known.

python -m benchmarks.rehearsal_verdicts
"""

from ctxdash.rehearsal.agreement import MARGIN, Verdict
from tests.rehearsal.simulation import World

RUNS = 1000
SAMPLES = ((20, 5), (50, 2), (100, 1), (400, 1))  # Conversations, and calls of each.
STEADINESS = {"always": 1, "92%": 0.96, "65%": 0.8, "11%": 0.3}  # By its agreement with itself.
COLUMNS = {
    "No loss: passes": (0, False, Verdict.NO_WORSE),
    'No loss: "worse"': (0, False, Verdict.WORSE),
    "A tenth of calls lost: passes": (MARGIN, False, Verdict.NO_WORSE),
    "A tenth of conversations lost: passes": (MARGIN, True, Verdict.NO_WORSE),
    '30% of calls lost: "worse"': (0.3, False, Verdict.WORSE),
}


def main() -> None:
    print(f"| Agrees with itself | Conversations × calls | {' | '.join(COLUMNS)} |")
    for name, steadiness in STEADINESS.items():
        for conversations, calls in SAMPLES:
            shares = [
                World(conversations, calls, steadiness, loss, is_whole).verdicts(RUNS)[verdict]
                for loss, is_whole, verdict in COLUMNS.values()
            ]
            cells = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {name} | {conversations} × {calls} | {cells} |")


if __name__ == "__main__":
    main()
