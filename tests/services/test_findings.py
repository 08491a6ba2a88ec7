import pytest

from ctxdash.services.findings import findings_of
from ctxdash.store.selection import Selection
from tests.builders import (
    call,
    textbook_chat,
    usage,
)


def test_calls_without_messages_add_nothing_to_a_findings_worth(project, record):
    def worth():
        monthly = findings_of(Selection(project))
        return float(monthly.worth(monthly.findings[0]))

    record(textbook_chat(40, reported=True))
    alone = worth()
    record(
        call([], usage=usage(100_000))
        | {"request": None, "response": {"model": "gpt-4o", "usage": usage(100_000)}}
    )
    assert worth() == pytest.approx(alone)
