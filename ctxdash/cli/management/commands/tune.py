"""`ctxdash tune`: sweeps many policies, and recommends one."""

import json
import shlex
from argparse import ArgumentParser
from decimal import Decimal
from typing import Any

from ctxdash.cli import base
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.replay import Report
from ctxdash.replay.figures import Figures
from ctxdash.replay.report import range_remark
from ctxdash.services.projects import project_flag
from ctxdash.services.tune.samples import SAMPLE_CALLS, draw_sample, load_sample
from ctxdash.store.models import Project
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy
from ctxdash.tune.candidates import candidates
from ctxdash.tune.recommendation import DEFAULT_MIN_RECALL, Recommendation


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
        tried = _sweep(project, options) if project else [Report(Policy("full")).figures()]
        recommendation = Recommendation(tried, options["min_recall"])
        if options["json"]:
            self.stdout.write(json.dumps(_as_dict(recommendation), indent=2))
        elif recommendation.full.calls:
            self.stdout.write(_advice(recommendation, options["project"], options["model"]))
            for note in recommendation.best.notes:
                if note != range_remark(recommendation.best):  # It stands beside its figure.
                    base.notice(note)


def _sweep(project: Project, options: dict[str, Any]) -> list[Figures]:
    selection = Selection(project, options["model"])
    draw = draw_sample(selection, options["sample"])
    with base.progress(total=len(draw.conversation_ids), desc="Reading conversations") as bar:
        sample = load_sample(selection, draw, may_embed=True, on_progress=bar.update)
    for text in sample.notices:
        base.notice(text)
    policies = candidates(sample.conversations, project.active.policy)
    with base.progress(iterable=policies, desc="Replaying policies") as each:
        return [sample.replay(policy).figures() for policy in each]


def _as_dict(recommendation: Recommendation) -> dict[str, Any]:
    return {
        "recommended": recommendation.best.as_dict(),
        "lossless": recommendation.lossless.as_dict(),
        "frontier": [figures.as_dict() for figures in recommendation.frontier],
        "sentence": recommendation.sentence,
    }


def _advice(recommendation: Recommendation, project: str, model: str) -> str:
    """Writes the table, then the lossless choice, then what trimming adds."""
    full, lossless, best = recommendation.full, recommendation.lossless, recommendation.best
    lines = [*_table(recommendation), "", recommendation.headline]
    if lossless is not full:
        lines += _step(lossless, project, model)
        lines += ["", recommendation.follow_up]
        if best.policy.cache == "off":
            lines.append("The marks tried add nothing to this policy, so it takes their place.")
    lines += recommendation.traffic_caveats
    if best is not lossless:
        lines += _step(best, project, model)
    return "\n".join(lines)


def _table(recommendation: Recommendation) -> list[str]:
    lossless = recommendation.lossless
    rows = list(recommendation.frontier)
    if lossless is not recommendation.full and lossless not in rows:
        rows.append(lossless)
    measure = "bill" if recommendation.is_priced else "tokens"
    lines = [f"{measure:>8}{'facts':>8}  policy"]
    for figures in rows:
        share = percent(recommendation.share(figures) or 0)
        mark = ""
        if figures is recommendation.best:
            mark = "  <- recommended"
        elif figures is lossless:
            mark = "  <- drops nothing"
        lines.append(f"{share:>8}{percent_down(figures.recall):>8}  {figures.policy.brief}{mark}")
    if baseline := recommendation.full.before.cost_usd:
        amount = money(Decimal(str(baseline)))
        lines.append(f"The baseline is {amount}: full history, as your app sends it.")
    return lines


def _step(figures: Figures, project: str, model: str) -> list[str]:
    """Says how sure a policy's forecast is, and how to try and to activate it."""
    lines = [range_remark(figures)] if figures.cost_range else []
    if figures.sample and figures.sample.bill_share_95:
        low, high = map(percent, figures.sample.bill_share_95)
        drawn = f"{figures.sample.conversations:,} of {figures.sample.of:,} conversations"
        lines.append(
            f"Sampled {drawn}: its bill is {low} to {high} of the baseline, at 95% confidence."
        )
    flags = _flags(figures.policy) + project_flag(project)
    model_flag = f" --model={shlex.quote(model)}" if model else ""
    return [
        *lines,
        "To see it in detail, and to activate it for all the project's traffic:",
        f"  ctxdash replay {flags}{model_flag}",
        f"  ctxdash policy set {flags}",
    ]


def _flags(policy: Policy) -> str:
    """Writes the flags that set a policy, leaving out those at their defaults."""
    flags = []
    for name in ("strategy", *policy.spec.reads, "cache"):
        value = getattr(policy, name)
        if name == "strategy" or value != getattr(Policy, name):
            flags.append(f"--{name.replace('_', '-')} {value}")
    flags += [f"--pin-pattern={shlex.quote(pattern)}" for pattern in policy.pin_patterns]
    return " ".join(flags)
