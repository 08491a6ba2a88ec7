"""Translates English sentences whose values have already been filled in.

Causes of rejection, reasons for a cut and a job's notices are made far from any page, and are
stored, exported and returned by the library in English. Each is a marked template with named
values, so a page can find the template in the catalog, take the values out again, and put them
into the translation.
"""

import re
from functools import cache
from typing import NamedTuple

from ctxdash.lib import i18n

_PLACEHOLDER = re.compile(r"%\((\w+)\)[sd]")
_NUMBER = re.compile(r"%\((\w+)\)d")
_NEXT_FIELD = re.compile(r"; (?=\w+: )")  # Between the faults of a record's fields.
_DEEPEST = 6  # Sentences within sentences.


class _Template(NamedTuple):
    literals: list[str]  # The text around its placeholders: one more than there are of those.
    names: list[str]
    translation: str
    numbers: list[str]  # The names of those written %(name)d, which only digits can fill.

    def values_in(self, sentence: str) -> dict[str, str] | None:
        """Reads the values out of a sentence; None if this template didn't make it."""
        first, *between, last = self.literals
        if not (sentence.startswith(first) and sentence.endswith(last)):
            return None
        rest = sentence[len(first) : len(sentence) - len(last)]
        values = []
        for literal in between:
            value, found, rest = rest.partition(literal) if literal else ("", "", rest)
            if not found:
                return None
            values.append(value)
        named = dict(zip(self.names, [*values, rest], strict=True))
        return named if all(named[name].lstrip("-").isdecimal() for name in self.numbers) else None


def translate_finished(sentence: str, depth: int = 0) -> str:
    """Gives a sentence in the viewer's language, or as it is if no template made it."""
    translation = i18n.translate(sentence) if sentence else ""
    if translation != sentence or depth >= _DEEPEST:
        return translation
    if len(faults := _NEXT_FIELD.split(sentence)) > 1:
        return "; ".join(translate_finished(fault, depth + 1) for fault in faults)
    for template in _templates(i18n.locale.get()):
        if (values := template.values_in(sentence)) is not None:
            return _filled(template.translation, values, depth)
    return sentence


def _filled(translation: str, values: dict[str, str], depth: int) -> str:
    """Fills a translation in. A value that is a phrase of ours is translated too."""
    for name, value in values.items():
        is_quoted = value.startswith(("'", '"'))  # The user's own text.
        if " " in value and not is_quoted:
            values[name] = translate_finished(value, depth + 1)
    return _PLACEHOLDER.sub(lambda match: values[match[1]], translation.replace("%%", "%"))


@cache
def _templates(locale_name: str) -> list[_Template]:
    """Lists a catalog's templates, the wordiest first, since a short one fits many sentences."""
    templates = []
    for message, translation in i18n.translations(locale_name).items():
        pieces = _PLACEHOLDER.split(message)
        if len(pieces) > 1:
            literals = [piece.replace("%%", "%") for piece in pieces[::2]]
            numbers = _NUMBER.findall(message)
            templates.append(_Template(literals, pieces[1::2], translation, numbers))
    return sorted(templates, key=lambda template: -sum(map(len, template.literals)))
