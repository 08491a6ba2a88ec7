import json
import shlex
from argparse import ArgumentParser
from typing import Any

from ctxdash.cli import base
from ctxdash.lib.numbers import percent, percent_down
from ctxdash.replay import Report
from ctxdash.services.projects import project_flag
from ctxdash.services.tune.samples import SAMPLE_CALLS, draw_sample, load_traffic
from ctxdash.store.models import Project
from ctxdash.store.selection import Selection
from ctxdash.trim import STRATEGIES, Policy
from ctxdash.tune.recommendation import (
    DEFAULT_MIN_RECALL,
    Point,
    Tuning,
    candidates,
    policy_of,
    recall_of,
)


class Command(base.Command):
    help = "Find the cheapest policy that still keeps the facts that replies reuse."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--min-recall",
            type=base.share,
            default=DEFAULT_MIN_RECALL,
            help="0 to 1 (default: %(default)s)",
        )
        parser.add_argument("--model", default="", help="only the calls to this model")
        parser.add_argument(
            "--sample", type=base.whole_number, default=SAMPLE_CALLS, metavar="CALLS",
            help="about how many calls to replay (default: %(default)s)",
        )  # fmt: skip
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        project = base.existing_project(options["project"])
        base.check_model(project, options["model"])
        points = _sweep(project, options) if project else [Report(Policy("full")).as_dict()]
        tuning = Tuning(points, options["min_recall"])
        if options["json"]:
            answer = {"recommended": tuning.recommended, "frontier": tuning.frontier}
            self.stdout.write(json.dumps(answer | {"sentence": tuning.sentence}, indent=2))
        elif tuning.full["calls"]:
            self.stdout.write(_table(tuning, options["project"]))
            for note in tuning.recommended["notes"]:
                base.notice(note)


def _sweep(project: Project, options: dict[str, Any]) -> list[Point]:
    selection = Selection(project, options["model"])
    sample = draw_sample(selection, options["sample"])
    with base.progress(total=len(sample[0]), desc="Reading conversations") as bar:
        traffic = load_traffic(selection, sample, may_embed=True, on_progress=bar.update)
    for text in traffic.notices:
        base.notice(text)
    policies = candidates(traffic.traces, project.active.policy)
    with base.progress(iterable=policies, desc="Replaying policies") as each:
        return [traffic.replay(policy).as_dict() for policy in each]


def _table(tuning: Tuning, project: str) -> str:
    lines = [f"{'bill' if tuning.is_priced else 'tokens':>8}{'facts':>8}  policy"]
    for point in tuning.frontier:
        mark = "  <- recommended" if point is tuning.recommended else ""
        shares = f"{percent(tuning.share(point) or 0):>8}{percent_down(recall_of(point)):>8}"
        lines.append(f"{shares}  {policy_of(point).brief}{mark}")
    lines += ["", tuning.sentence, *tuning.caveats]
    if (sample := tuning.recommended["sample"]) and sample["bill_share_95"]:
        low, high = map(percent, sample["bill_share_95"])
        drawn = f"{sample['conversations']:,} of {sample['of']:,} conversations"
        lines.append(f"Sampled {drawn}: its bill is {low} to {high} of today's, at 95% confidence.")
    if tuning.recommended is not tuning.full:
        flags = _flags(policy_of(tuning.recommended))
        lines.append("To activate it for all the project's traffic:")
        lines.append(f"  ctxdash policy set {flags}{project_flag(project)}")
    return "\n".join(lines)


def _flags(policy: Policy) -> str:
    values = {name: getattr(policy, name) for name in ("strategy", *STRATEGIES[policy.strategy])}
    flags = [f"--{n.replace('_', '-')} {v}" for n, v in values.items() if v != getattr(Policy, n)]
    return " ".join([*flags, *(f"--pin-pattern={shlex.quote(p)}" for p in policy.pin_patterns)])
