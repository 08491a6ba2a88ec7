"""Adds to an import's messages the flag that answers them. Pages show the same messages without."""

import shlex

from ctxdash.formats.tables.columns import UnknownColumns, UnknownDateOrder
from ctxdash.store.models import Import

# Words of a message, and the flag that does what they ask.
_FLAGS = {
    "give the date order": "--date-order",
    "the file's encoding": "--encoding",
    "and name the model": "--model",
    "and import the logs again": "--keep-text",
}


def with_flag(message: str) -> str:
    for words, flag in _FLAGS.items():
        if words in message:
            return f"{message} ({flag})"
    return message


def question_with_flag(question: UnknownColumns) -> str:
    if isinstance(question, UnknownDateOrder):
        return with_flag(str(question))
    if question.suggestions:
        pairs = [f"{ours}={theirs}" for ours, theirs in question.suggestions.items()]
        flags = " ".join(f"--column {shlex.quote(pair)}" for pair in pairs)
        return f"{question}: {flags}, or for none --column {next(iter(question.suggestions))}="
    if question.header.names:
        return f"{question}. Name them with --column, as in --column 'input_tokens=Prompt size'"
    return str(question)


def about_twin(twin: Import) -> str:
    return (
        f"Import {twin.pk}, of the same name, brought as many calls and output tokens. If they "
        f"are the same calls, take it back so that they count once: ctxdash imports undo {twin.pk}"
    )
