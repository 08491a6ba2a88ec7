"""Holds today's code to what a release promised. `record.py` says how the fixtures are made.

These tests use only what users can: commands, HTTP, SQL and the public library.
"""
