"""Gives a file in which nothing can be read one message, and not one a line."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from ctxdash.formats import Item, Problem
from ctxdash.lib.i18n import gettext_noop

_MOST_HELD = 10_000  # Problems that wait for a record which can be read.
_FEW = 5  # So many bad records of a kind that we do know are each worth their own line.
_FOREIGN = ("neither a call record", "not a JSON object")  # How those causes begin.
_DETAILS = re.compile(r"\d+|'[^']*'")


def with_one_message_if_unknown(items: Iterable[Item]) -> Iterator[Item]:
    """Passes a file's items on, unless all are problems that show it to be of another kind."""
    remaining = iter(items)
    held: list[Problem] = []
    count = 0
    last_line = 0
    for item in remaining:
        if not isinstance(item, Problem):
            if count > len(held):
                cause = gettext_noop("%(count)s more records up to this line can't be read either")
                held.append(Problem(last_line, cause % {"count": f"{count - len(held):,}"}))
            yield from chain(held, [item], remaining)
            return
        count += 1
        last_line = item.line
        if count <= _MOST_HELD:
            held.append(item)
    if count > len(held) or _are_of_another_kind(held):
        cause = gettext_noop(
            "no kind of file that ctxdash reads: none of its %(count)s records can be read. "
            "The first: %(cause)s"
        )
        yield Problem(held[0].line, cause % {"count": f"{count:,}", "cause": held[0].cause})
    else:
        yield from held


def _are_of_another_kind(problems: list[Problem]) -> bool:
    if len(problems) < 2:
        return False
    if 2 * sum(problem.cause.startswith(_FOREIGN) for problem in problems) > len(problems):
        return True
    causes = Counter(_DETAILS.sub("", problem.cause) for problem in problems)
    return max(causes.values()) > _FEW
