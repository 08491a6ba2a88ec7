"""Begins and ends the record of an import. `ingest` links the calls to it and keeps its tally."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from django.utils import timezone

from ctxdash.lib.db_text import storable
from ctxdash.store.models import Import, Project

_LONGEST_NAME = 200


def begin(project: Project, name: str, *, author: str = "", other_paths: int = 0) -> Import:
    name = storable(name)[:_LONGEST_NAME]
    samples = dict(project.calibrations.values_list("model", "samples"))
    return project.imports.create(
        name=name, author=author, other_paths=other_paths, samples_before=samples
    )


def end(record: Import) -> None:
    Import.objects.filter(pk=record.pk).update(ended_at=timezone.now())


@contextmanager
def by_command(project: Project, paths: Sequence[str]) -> Iterator[Import]:
    """Records one run of the command, however many files it reads."""
    first = paths[0]
    name = "stdin" if first == "-" else Path(first).absolute().name or first
    record = begin(project, name, other_paths=len(paths) - 1)
    yield record
    end(record)
