"""Which policies get a column of their own in a run, and what each column is called."""

from collections.abc import Sequence
from dataclasses import replace

from ctxdash.trim import Policy


def without_cache(policy: Policy) -> Policy:
    """Turns off a policy's cache marks, which change nothing that is remembered."""
    return replace(policy, cache="off")


def effect_of(policy: Policy) -> tuple[str, tuple[str, ...]]:
    """Gives a key that policies share when they send the same text."""
    return str(without_cache(policy)), tuple(policy.pin_patterns)


def labels_of(policies: Sequence[Policy]) -> list[str]:
    """Names each policy by its strategy, and by what sets it apart from others of that strategy."""
    labels = [_label(policy, policies) for policy in policies]
    return [
        label if labels.count(label) == 1 else f"{label} #{number}"
        for number, label in enumerate(labels)
    ]


def _label(policy: Policy, policies: Sequence[Policy]) -> str:
    alike = [other for other in policies if other.strategy == policy.strategy]
    settings = []
    for name in policy.spec.reads:
        value = getattr(policy, name)
        if value is not None and any(getattr(other, name) != value for other in alike):
            settings.append(f"{name.upper()} {value:,}")
    return f"{policy.strategy} ({', '.join(settings)})" if settings else policy.strategy
