"""Translates sentences with gettext, for code that can't import Django."""

import gettext
from contextvars import ContextVar
from functools import cache
from pathlib import Path

LOCALE_FOLDER = Path(__file__).resolve().parent.parent / "locale"

# Such as "zh_Hans". The dashboard sets it for each request; commands and workers write English.
locale = ContextVar("locale", default="en")


def translate(message: str) -> str:
    """Looks a message up in the viewer's language, leaving any braces as they are."""
    return _catalog(locale.get()).gettext(message)


def _(message: str, *values: object) -> str:
    """Translates a message, and puts `values` in place of {0}, {1} and so on."""
    return translate(message).format(*values)


def ngettext(singular: str, plural: str, number: int, *values: object) -> str:
    """Translates the form that suits `number`, which goes in place of {0}; `values` follow it."""
    message = _catalog(locale.get()).ngettext(singular, plural, number)
    return message.format(f"{number:,}", *values)


def gettext_noop(message: str) -> str:
    """Marks a constant that is translated where it is shown."""
    return message


def translations(locale_name: str) -> dict[str, str]:
    """Gives a language's messages and their translations, without those that have a plural."""
    catalog = getattr(_catalog(locale_name), "_catalog", {})  # gettext has no public way to it.
    return {message: text for message, text in catalog.items() if isinstance(message, str)}


@cache
def _catalog(locale_name: str) -> gettext.NullTranslations:
    return gettext.translation("django", LOCALE_FOLDER, [locale_name], fallback=True)
