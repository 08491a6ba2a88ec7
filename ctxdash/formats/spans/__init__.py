"""Reads traces: OpenTelemetry's and Langfuse's.

otlp.py and langfuse.py each produce a `RawSpan` (attributes.py). conventions.py reads that into a
`Span`, once frameworks/ has restated it: its messages by content.py, its counts by usage.py, and
its user and tags by labels.py. span.py then picks the model calls out of a batch.
"""
