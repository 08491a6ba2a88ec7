"""A mapping that forgets its oldest values, to stay within a size."""

from collections import OrderedDict
from typing import Generic, TypeVar

V = TypeVar("V")


class Recent(Generic[V]):
    """Keeps the values that were put last, up to a total weight, and always the very last."""

    def __init__(self, most_weight: int) -> None:
        self._room = most_weight
        self._weighed: OrderedDict[str, tuple[V, int]] = OrderedDict()

    def get(self, key: str) -> V | None:
        weighed = self._weighed.get(key)
        return weighed[0] if weighed else None

    def put(self, key: str, value: V, weight: int) -> None:
        if earlier := self._weighed.pop(key, None):
            self._room += earlier[1]
        self._room -= weight
        while self._room < 0 and self._weighed:
            _key, (_value, freed) = self._weighed.popitem(last=False)
            self._room += freed
        self._weighed[key] = (value, weight)
