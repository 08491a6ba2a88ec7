"""Begins and ends the record of an import. `ingest` links the calls to it and keeps its tally."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Sum
from django.utils import timezone

from ctxdash.lib.db_text import storable
from ctxdash.store.bulk import in_chunks
from ctxdash.store.models import Call, Import, Project, Upload

_LONGEST_NAME = 200
_FORGOTTEN = "[REMOVED]"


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


def twin_among(earlier: QuerySet[Import], calls: int, output_tokens: int) -> Import | None:
    """Finds an import that stands, with so many calls and output tokens.

    A table's rows are known by their time, model, user and conversation, so with other columns
    chosen they look like new calls.
    """
    if not output_tokens:
        return None
    for record in earlier.filter(undo=None, tally__added=calls):
        if _output_tokens(record) == output_tokens:
            return record
    return None


def twin_of(record: Import) -> Import | None:
    """Finds an earlier import of the same name that seems to have brought the same calls."""
    earlier = record.project.imports.filter(name=record.name, pk__lt=record.pk)
    if not earlier.exists():
        return None
    return twin_among(earlier, record.calls_added, _output_tokens(record))


def _output_tokens(record: Import) -> int:
    return record.calls.aggregate(tokens=Sum("output_tokens"))["tokens"] or 0


def named_after(project: Project, name: str) -> QuerySet[Import]:
    """Finds the imports of a file or folder that bears a conversation's or a user's name."""
    return project.imports.filter(Q(name=name) | Q(name__startswith=f"{name}."))


def without_calls(records: QuerySet[Import]) -> QuerySet[Import]:
    return records.exclude(Exists(Call.objects.filter(added_by=OuterRef("pk"))))


def forget_names(records: QuerySet[Import]) -> int:
    """Removes the files' names, and the causes that may quote them. Gives how many had a name.

    The records stay, as a command may still be adding to one.
    """
    ids = list(records.exclude(name=_FORGOTTEN).values_list("pk", flat=True))
    for some in in_chunks(ids):
        Import.objects.filter(pk__in=some).update(name=_FORGOTTEN)
        for upload in Upload.objects.filter(record__in=some):
            upload.name = _FORGOTTEN
            upload.report = upload.report and upload.report | {"problems": []}
            upload.save(update_fields=["name", "report"])
    return len(ids)


def drop_if_empty(record: Import) -> None:
    """Takes off the list a run that found nothing new in logs which are read again and again."""
    without_calls(Import.objects.filter(pk=record.pk)).delete()
