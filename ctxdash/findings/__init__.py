"""Findings: the ways in which some traffic wastes money. Each is priced alone, so they overlap.

To add one, write a function from `Traffic` to `Finding | None`, and list it in `_DETECTORS`.
"""

from collections.abc import Callable

from ctxdash.findings import history, prefix, prompt
from ctxdash.findings.finding import Finding, Traffic

__all__ = ["Finding", "Traffic", "find_all"]

_DETECTORS: list[Callable[[Traffic], Finding | None]] = [
    history.unbounded_history,
    history.stale_results,
    prompt.uncached_system_prompt,
    prompt.unused_tools,
    prompt.too_many_chunks,
    prefix.changing_prefix,
]


def find_all(traffic: Traffic) -> list[Finding]:
    """Runs every detector, and gives the findings that matter, the dearest first."""
    found = [detect(traffic) for detect in _DETECTORS]
    findings = [finding for finding in found if finding and traffic.matters(finding)]
    return sorted(findings, key=lambda finding: (-finding.dollars, -finding.tokens))
