"""Shows what `layered` still knows of what was said, thirty turns later, with no model."""

from ctxdash.trim import Policy, trim
from tests.builders import assistant, system, user

FILLER = [user("Tell me more about how that works?"), assistant("It depends on the details. " * 9)]


def notes_after(*said, patterns=()):
    """The pins alone: the summary has no room, so it can't stand in for them."""
    messages = [system(), user("Hello"), assistant("Hi")]
    for each in said:
        messages += [user(each), assistant("Noted.")] if isinstance(each, str) else each
    policy = Policy("layered", 2, 4, summary_max_tokens=1, pin_patterns=patterns)
    return trim([*messages, *FILLER * 30, user("So?")], policy).messages[2]["content"]
