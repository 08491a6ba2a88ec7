"""The demo's words. `$name` in them is filled in for each conversation."""

import random
import tomllib
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any


@cache
def script(name: str) -> dict[str, Any]:
    """Loads the TOML file of this name."""
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8"))


def draw_values(words: dict[str, Any], dice: random.Random) -> dict[str, Any]:
    """Picks one of the script's options for each `$name`."""
    return {name: dice.choice(options) for name, options in words["values"].items()}


def say(role: str, text: str, values: dict[str, Any]) -> dict[str, Any]:
    """Makes a message, with `values` filled in."""
    return {"role": role, "content": Template(text).safe_substitute(values).strip()}
