"""Loads stored traffic for a replay."""
