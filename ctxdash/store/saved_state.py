"""Reads what the gateway saved for a conversation, in one quick query.

The SQL is written out because building a query takes the ORM far longer than running it.
"""

from typing import Any

from django.db import connection

from ctxdash.store.models import Project

_SAVED_STATE = """
    SELECT conversation.id, side, horizon, sealed, newest_summary, cache_memory
    FROM store_conversation conversation
    LEFT JOIN store_trimstate state ON state.conversation_id = conversation.id
    WHERE project_id = %s AND name = %s
"""


def saved_state(project: Project, name: str) -> tuple[Any, ...]:
    """Returns the columns above, or an empty tuple if no conversation has that name."""
    with connection.cursor() as cursor:
        cursor.execute(_SAVED_STATE, [project.pk, name])
        return cursor.fetchone() or ()
