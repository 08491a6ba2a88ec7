"""Reads OpenTelemetry log records: coding agents' usage events, and GenAI's."""
