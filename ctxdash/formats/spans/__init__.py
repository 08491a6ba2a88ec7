"""Traces: OpenTelemetry's and Langfuse's."""
