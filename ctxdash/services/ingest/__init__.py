"""Stores logged calls, from a file, the API, a tracer or the gateway."""
