"""Prices stored calls, and keeps their totals."""
