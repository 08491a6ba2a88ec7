"""Recall tests: plant a fact, talk on, and ask for it. Importable without Django."""

from ctxdash.recall.grading import Outcome, grade
from ctxdash.recall.play import Played, play
from ctxdash.recall.scenario import Scenario, shipped_suite

__all__ = ["Outcome", "Played", "Scenario", "grade", "play", "shipped_suite"]
