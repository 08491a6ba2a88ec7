"""Langfuse's own SDKs, whose spans have their usage in Langfuse's buckets."""

from ctxdash.formats.fields import mapping
from ctxdash.formats.spans.attributes import RawSpan, Restated
from ctxdash.formats.spans.langfuse_usage import as_attributes
from ctxdash.formats.spans.payloads import unwrapped

_BUCKETS = "langfuse.observation.usage_details"


def recognises(raw: RawSpan) -> bool:
    return _BUCKETS in raw.attributes


def restate(raw: RawSpan) -> Restated:
    counts = as_attributes(mapping(unwrapped(raw.first(_BUCKETS))))
    return Restated({**counts, _BUCKETS: "{}"})
