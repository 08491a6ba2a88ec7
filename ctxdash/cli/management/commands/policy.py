"""`ctxdash policy`: activates a policy."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from ctxdash.cli import base
from ctxdash.services.policies import activate, library_warning
from ctxdash.services.projects import ensure_project
from ctxdash.services.rehearsal import wording
from ctxdash.services.rehearsal.latest import latest_rehearsal
from ctxdash.trim import Policy


class Command(base.Command):
    help = "`policy set` activates a policy. Omitted flags take their defaults."
    needs_costs = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["set"])
        base.add_policy_arguments(parser)
        parser.add_argument(
            "--rollout", type=_rollout, default=100, metavar="shadow|PERCENT", help="default: 100"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        policy = base.policy_from(options) or Policy()
        project = ensure_project(options["project"])
        active = activate(project, policy, options["rollout"], author="command line")
        base.notice(f"Version {active.version} of {project} is active, {active.rollout}: {policy}")
        if warning := library_warning(policy):
            base.notice(warning)
        if results := latest_rehearsal(project, policy):
            base.notice(f"{results.rehearsal}: {wording.summary(results)}")


def _rollout(text: str) -> int | None:
    if text.lower() == "shadow":
        return None
    digits = text.removesuffix("%")
    if not digits.isdecimal() or int(digits) > 100:
        raise ArgumentTypeError("give shadow, or a whole percentage from 0 to 100")
    return int(digits)
