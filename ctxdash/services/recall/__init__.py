"""Recall tests: their scenarios, their runs, and what the runs show."""
