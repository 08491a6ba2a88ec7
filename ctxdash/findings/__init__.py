"""Names the leaks in some traffic. Each is priced alone, so their savings overlap."""

from collections.abc import Sequence

from ctxdash.findings import history, prefix, prompt
from ctxdash.findings.finding import Finding, Sample
from ctxdash.replay import Trace

__all__ = ["Finding", "Sample", "find_leaks"]


def find_leaks(
    traces: Sequence[Trace], long_system_prompt: int, summary_model: str
) -> tuple[Sample, list[Finding]]:
    """The dearest first."""
    sample = Sample(traces)
    found = [
        history.unbounded_history(sample, summary_model),
        history.stale_results(sample),
        prompt.uncached_system_prompt(sample, long_system_prompt),
        prompt.unused_tools(sample),
        prompt.too_many_chunks(sample),
        prefix.changing_prefix(sample),
    ]
    leaks = [finding for finding in found if finding and sample.matters(finding)]
    return sample, sorted(leaks, key=lambda leak: (-leak.dollars, -leak.tokens))
