"""Loads transcripts the way the product does, through a data folder that is thrown away."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import django
from django.core.management import call_command


@contextmanager
def imported(*paths: str) -> Iterator[Any]:
    """Imports the files into a new data folder, and yields the selection of all their calls."""
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            CTXDASH_HOME=home, DATABASE_URL="", DJANGO_SETTINGS_MODULE="ctxdash.settings"
        )
        django.setup()
        call_command("migrate", verbosity=0)
        call_command("import", *paths)
        from ctxdash.store.models import Project
        from ctxdash.store.selection import Selection

        yield Selection(Project.objects.get())
