"""A database that is busy, full or away: what it raises, and what a client is told."""

from django.db import InterfaceError, OperationalError

UNAVAILABLE = (OperationalError, InterfaceError)
RETRY_SOON = {"Retry-After": "5"}
