"""Files that come through the upload page, imported by a worker."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from django.utils import timezone

from ctxdash.formats import Item, Problem
from ctxdash.formats.files import preview_file, read_file
from ctxdash.formats.tables import TableOptions, UnknownColumns
from ctxdash.formats.tables.preview import TablePreview
from ctxdash.lib.db_text import storable_json
from ctxdash.lib.i18n import gettext_noop
from ctxdash.services import jobs
from ctxdash.services.ingest import import_report, imports
from ctxdash.services.ingest.batches import ImportUndone, ingest
from ctxdash.store.models import Import, Upload

_PROBLEMS_LISTED = 100
_MOST_ATTEMPTS = 20
_ENDED = (Upload.State.DONE, Upload.State.FAILED, Upload.State.CANCELLED)


def options_of(upload: Upload) -> TableOptions:
    return TableOptions(**upload.options, has_default_model=bool(upload.model))


def start_upload(upload: Upload, file: IO[bytes], *, show_first: bool = False) -> Upload:
    """Copies the file into the data folder, and queues its import.

    With `show_first`, a table waits instead, until `map_columns` says that it is read right.
    """
    upload.path.parent.mkdir(mode=0o700, exist_ok=True)
    with upload.path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
    preview = _preview(upload, options_of(upload)) if show_first else None
    if preview and preview.may_be_a_table:
        upload.header = storable_json(preview.header._asdict())
        upload.state = Upload.State.FAILED  # As when a worker has stopped to ask.
    upload.heartbeat = timezone.now()
    upload.save()
    return upload


def preview_upload(upload: Upload) -> tuple[TablePreview | None, dict[str, str]]:
    """Reads a waiting table's first rows, trying the columns that look right. Gives those too."""
    options = options_of(upload)
    preview = _preview(upload, options)
    if preview is None or not preview.suggestions:
        return preview, {}
    columns = {**options.columns, **preview.suggestions}
    return _preview(upload, replace(options, columns=columns)), preview.suggestions


def _preview(upload: Upload, options: TableOptions) -> TablePreview | None:
    try:
        with upload.path.open("rb") as file:
            return preview_file(file, options)
    except FileNotFoundError:  # It was cancelled a moment ago.
        return None


def earlier_import_of(upload: Upload) -> Import | None:
    """Finds an import that still stands, of what looks like the same file."""
    same = upload.project.imports.filter(
        upload__name=upload.name, upload__size=upload.size, undo=None
    )
    return next((each for each in same if each.calls_added), None)


def change_reading(upload: Upload, options: dict[str, Any], model: str) -> None:
    """Changes how a waiting upload is to be read. It goes on waiting."""
    upload.options |= options
    upload.model = model
    waiting = Upload.objects.filter(pk=upload.pk, header__isnull=False)
    waiting.update(options=upload.options, model=model)


def map_columns(upload: Upload, options: dict[str, Any]) -> None:
    """Queues again an upload that was waiting to be told its columns."""
    Upload.objects.filter(pk=upload.pk).filter(header__isnull=False).update(
        options=upload.options | options,
        header=None,
        notices=[],
        state=Upload.State.QUEUED,
        heartbeat=timezone.now(),
    )


def cancel_upload(upload: Upload) -> None:
    """Stops the import and deletes its file. The calls that it has brought in so far stay."""
    stopped = Upload.objects.filter(pk=upload.pk).exclude(state=Upload.State.DONE)
    stopped.update(state=Upload.State.CANCELLED, header=None)
    upload.path.unlink(missing_ok=True)


def run_upload(pk: int) -> None:
    if lease := jobs.claim(Upload, pk):
        lease.carry_out(_import)
        needs_its_file = Upload.objects.filter(pk=pk).exclude(header__isnull=True, state__in=_ENDED)
        if not needs_its_file.exists():
            lease.job.path.unlink(missing_ok=True)


def _import(lease: jobs.Lease[Upload]) -> None:
    """Imports the file. That is safe to repeat, so a worker that takes over starts from the top."""
    upload = lease.job
    problems: list[tuple[int, str]] = []  # Lines and causes.
    if upload.attempts > _MOST_ATTEMPTS or not upload.path.exists():
        raise jobs.GaveUp(
            gettext_noop("The file is gone, or its worker kept stopping. Upload it again.")
        )

    def note(problem: Problem) -> None:
        if len(problems) < _PROBLEMS_LISTED:
            problems.append((problem.line, problem.cause))

    record = upload.record or imports.begin(upload.project, upload.name, author=upload.author)
    lease.write(record=record)
    with upload.path.open("rb") as file:

        def items() -> Iterator[Item]:
            for item in read_file(file, options_of(upload)):
                lease.check(bytes_read=upload.size if file.closed else file.tell())
                yield item

        try:
            counts = ingest(
                upload.project,
                items(),
                note,
                default_model=upload.model,
                begun_at=upload.created_at,
                record=record,
            )
        except ImportUndone:
            raise jobs.Stopped from None
        except UnknownColumns as error:
            lease.write(
                header=storable_json(error.header._asdict()) if error.header.names else None
            )
            record.delete()  # No row has been read, so there is nothing to list.
            notice = gettext_noop("Line %(line)s: %(cause)s.")
            raise jobs.GaveUp(notice % {"line": error.line, "cause": error}) from None
    imports.end(record)
    lease.write(report={"tally": import_report.as_stored(counts), "problems": problems})
