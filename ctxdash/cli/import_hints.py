"""Adds to an import's messages the flag that answers them. Pages show the same messages without."""

import shlex

from ctxdash.formats.tables import UnknownColumns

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
    if question.suggestion:
        ours, theirs = question.suggestion
        return f"{question}: --column {shlex.quote(f'{ours}={theirs}')}, or --column {ours}="
    if question.header.names:
        return f"{question}. Name them with --column, as in --column 'input_tokens=Prompt size'"
    return str(question)
