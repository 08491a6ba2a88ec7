"""How each model's prompt cache works. The rules themselves are in cache_rules.toml."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, lru_cache

from ctxdash.lib.data_files import load_toml


class CacheKind(StrEnum):
    PREFIX = "prefix"  # Any prefix of an earlier prompt can be read.
    MARKS = "marks"  # An entry is written only at a cache mark, and read only whole.
    NONE = "none"


@dataclass(frozen=True)
class CacheRules:
    kind: CacheKind
    minimum: int = 1024  # Tokens. A shorter prefix is never cached.
    highest_minimum: int = 0  # Where sources disagree or say nothing.
    step: int = 1  # A prefix is read in multiples of this many tokens.
    lifetime_seconds: int = 0  # Since an entry was last used. 0 if it isn't known.
    long_lifetime_seconds: int = 0  # That a mark can ask for instead.
    mark_field: str = ""  # Empty if no mark may be added.
    max_marks: int = 4
    look_back: int = 0  # Blocks, from each mark, in which an entry is found. 0 for any number.
    marks_last_message: bool = False  # The provider does so by itself.
    takes_key: bool = False  # `prompt_cache_key`.
    # Multiples of the input price. They decide which marks pay; bills use the model's own prices.
    read_price: float = 0.1
    write_price: float = 1
    long_write_price: float | None = None

    @property
    def can_be_marked(self) -> bool:
        return self.kind == CacheKind.MARKS and bool(self.mark_field)

    @property
    def offers_long_lifetime(self) -> bool:
        return bool(self.long_lifetime_seconds and self.long_write_price)

    def without_additions(self) -> "CacheRules":
        """Gives the same cache, behind an upstream that takes no marks or key from us."""
        return replace(self, mark_field="", takes_key=False)

    def lifetime(self, is_long: bool) -> float:
        """Gives the seconds that an entry lasts; infinite where that isn't known."""
        seconds = self.long_lifetime_seconds if is_long else 0
        return seconds or self.lifetime_seconds or float("inf")


@lru_cache(maxsize=4096)
def find_cache_rules(model: str) -> CacheRules | None:
    """Looks up the shipped rules for a model's name, with or without a vendor's prefix."""
    name = model.lower().replace(".", "-")
    for pattern, rules in _shipped_rules():
        if pattern.search(name):
            return rules
    return None


@cache
def usual_rules(like: str) -> CacheRules:
    """Gives what is usual for a kind of cache, named by its mark's field, "prefix" or "none"."""
    fields = load_toml(__file__)["usual"][like]
    return CacheRules(**fields | {"kind": CacheKind(fields["kind"])})


@cache
def _shipped_rules() -> list[tuple[re.Pattern[str], CacheRules]]:
    shipped = []
    for entry in load_toml(__file__)["rules"]:
        pattern = re.compile(entry.pop("models"))
        shipped.append((pattern, replace(usual_rules(entry.pop("like")), **entry)))
    return shipped
