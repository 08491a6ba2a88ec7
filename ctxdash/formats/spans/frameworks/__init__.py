"""Restates the spans of frameworks that keep to no convention, or bend one.

A framework is a module with `recognises` and `restate`, listed below.
"""

from ctxdash.formats.spans.attributes import RawSpan, Restated
from ctxdash.formats.spans.frameworks import claude_code, langfuse_sdk, mastra, vercel


def restate(raw: RawSpan) -> Restated:
    for framework in (claude_code, mastra, vercel, langfuse_sdk):
        if framework.recognises(raw):
            restated: Restated = framework.restate(raw)
            return restated
    return Restated()
