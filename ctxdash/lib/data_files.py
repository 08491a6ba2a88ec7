"""Reads the TOML files that hold phrase lists and tables, each beside the module that uses it."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

LANGUAGES = ("english", "chinese")
_PART_NAME = re.compile(r"\{([a-z_]+)\}")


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


def phrase_patterns(data: dict[str, Any]) -> dict[str, str]:
    """Writes a regular expression for each table of a file of phrases, by the table's name.

    Beside its languages, a table may list `whole_words`, which match only between word
    boundaries. In any pattern, {name} stands for any of that list in the table `parts`.
    """
    parts = data.get("parts", {})
    patterns = {}
    for name, table in data.items():
        if name == "parts":
            continue
        languages = dict(table)
        whole_words = languages.pop("whole_words", [])
        choices = in_all_languages(languages)
        if whole_words:
            choices.insert(0, rf"\b{any_of(whole_words)}\b")
        patterns[name] = _fill_in_parts(any_of(choices), parts)
    return patterns


def _fill_in_parts(pattern: str, parts: dict[str, list[str]]) -> str:
    return _PART_NAME.sub(lambda match: _fill_in_parts(any_of(parts[match[1]]), parts), pattern)
