"""Where a log lies: an agent keeps some of what it knows of a session in other files."""

from collections.abc import Callable
from pathlib import PurePath
from typing import IO, NamedTuple


def _no_file(_name_ending: str) -> None:
    return None


class Surroundings(NamedTuple):
    path: PurePath = PurePath()
    # Opens the file, among those that came with this one, whose name ends so.
    open_other: Callable[[str], IO[bytes] | None] = _no_file


NOWHERE = Surroundings()
