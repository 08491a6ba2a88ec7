"""Files that come through the upload page, imported by a worker."""

import shutil
from collections.abc import Iterator
from typing import IO, Any

from django.utils import timezone

from ctxdash.formats import Item, Problem
from ctxdash.formats.files import read_file
from ctxdash.formats.tables import TableOptions, UnknownColumns
from ctxdash.services import jobs
from ctxdash.services.ingest import import_report, imports
from ctxdash.services.ingest.batches import ImportUndone, ingest
from ctxdash.store.models import Upload

_PROBLEMS_LISTED = 100
_MOST_ATTEMPTS = 20
_ENDED = (Upload.State.DONE, Upload.State.FAILED, Upload.State.CANCELLED)


def options_of(upload: Upload) -> TableOptions:
    return TableOptions(**upload.options, has_default_model=bool(upload.model))


def start_upload(upload: Upload, file: IO[bytes]) -> Upload:
    """Copies the file into the data folder, and queues its import."""
    upload.path.parent.mkdir(mode=0o700, exist_ok=True)
    with upload.path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
    upload.heartbeat = timezone.now()
    upload.save()
    return upload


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
        raise jobs.GaveUp("The file is gone, or its worker kept stopping. Upload it again.")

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
            lease.write(header=error.header._asdict() if error.header.names else None)
            raise jobs.GaveUp(f"Line {error.header.line}: {error}.") from None
    imports.end(record)
    lease.write(report={"tally": import_report.as_stored(counts), "problems": problems})
