"""Authenticates a request by its project's API key."""

from django.db import connection
from django.http import HttpRequest
from ninja.security import HttpBearer

from ctxdash.services.projects import project_of_key
from ctxdash.store.models import Project


class ProjectKey(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Project | None:
        wait_briefly_for_locks()
        return project_of_key(token.strip())


def wait_briefly_for_locks() -> None:
    """Limits this connection's wait for a lock to 8 seconds.

    A 503 that is retried beats an answer after the client's timeout, often 10 seconds.
    """
    if connection.vendor == "sqlite":
        sql = "PRAGMA busy_timeout = 8000"
    else:
        sql = "SET lock_timeout = 8000"
    with connection.cursor() as cursor:
        cursor.execute(sql)
