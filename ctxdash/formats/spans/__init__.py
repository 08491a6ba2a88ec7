"""Reads traces: OpenTelemetry's and Langfuse's.

otlp.py and langfuse.py each produce a `RawSpan` (attributes.py). conventions.py reads that into a
`Span`, with its messages from content.py. span.py then picks the model calls out of a batch.
"""
