"""Reads the TOML files that hold phrase lists and tables, each beside the module that uses it."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

LANGUAGES = ("english", "chinese")


def load_toml(module_file: str) -> dict[str, Any]:
    """Reads a module's data: `load_toml(__file__)` in reasks.py reads reasks.toml."""
    with Path(module_file).with_suffix(".toml").open("rb") as file:
        return tomllib.load(file)


def in_all_languages(table: dict[str, list[str]]) -> list[str]:
    """Joins a table's `english` and `chinese` lists, in that order. Either may be missing."""
    if unknown := table.keys() - set(LANGUAGES):
        raise ValueError(f"unknown languages in a phrase list: {sorted(unknown)}")
    return [phrase for language in LANGUAGES for phrase in table.get(language, [])]


def any_of(patterns: Iterable[str]) -> str:
    """Writes a regular expression that tries each pattern in order, as one non-capturing group."""
    return f"(?:{'|'.join(patterns)})"


def any_phrase(table: dict[str, list[str]]) -> str:
    """Writes a regular expression that matches any of a table's patterns, in any language."""
    return any_of(in_all_languages(table))
