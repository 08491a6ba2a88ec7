"""Begins and ends the record of an import. `ingest` links the calls to it and keeps its tally."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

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


def begin_command(project: Project, paths: Sequence[str]) -> Import:
    """Records one run of the command, however many files it reads and however long it watches."""
    first = paths[0]
    name = "stdin" if first == "-" else Path(first).absolute().name or first
    return begin(project, name, other_paths=len(paths) - 1)


def forget_repeats(record: Import, earlier_tally: dict[str, Any]) -> None:
    """Takes out of the tally what reading a watched file again has counted a second time."""
    repeated = ("duplicates", "rejected", "skipped")
    tally = {name: value for name, value in record.tally.items() if name not in repeated}
    record.tally = tally | {name: earlier_tally[name] for name in repeated if name in earlier_tally}
    record.save(update_fields=["tally"])


def drop_if_empty(record: Import) -> None:
    """Takes off the list a run that found nothing new in logs which are read again and again."""
    Import.objects.filter(pk=record.pk, calls=None).delete()
