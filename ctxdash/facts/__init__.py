"""Values that must survive word for word, found by pattern."""

from ctxdash.facts.reader import FactReader
from ctxdash.facts.types import NO_FACTS, Fact, FactKind, Facts, Note, Rank

__all__ = ["NO_FACTS", "Fact", "FactKind", "FactReader", "Facts", "Note", "Rank"]
