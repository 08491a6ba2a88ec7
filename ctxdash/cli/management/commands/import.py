import gzip
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from django.core.management import CommandError

from ctxdash.cli import base
from ctxdash.formats import Identities, read_entries
from ctxdash.services.ingest import Item, Tally, ingest
from ctxdash.store.models import Project
from ctxdash.wording import count

_GZIP_MAGIC = b"\x1f\x8b"


class Command(base.Command):
    help = "Import call records and transcripts. Safe to repeat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files",
            nargs="+",
            metavar="FILE",
            help="JSON Lines or a JSON array, gzipped or not; - for stdin",
        )
        parser.add_argument(
            "--keep-text",
            action="store_true",
            help="keep redacted message text in this project from now on",
        )
        parser.add_argument("--model", type=base.short_name, help="for records that name no model")

    def handle(self, *args: Any, **options: Any) -> None:
        project = base.project_for_traffic(options["project"])
        if options["keep_text"]:
            Project.objects.filter(pk=project.pk).update(keep_text=True)
        faults = 0
        for name in options["files"]:
            if name.lower().endswith((".csv", ".tsv", ".xlsx")):
                base.notice(f"{name}: a table can't be imported; give JSON Lines or a JSON array")
                faults += 1
                continue
            try:
                tally = _import(project, name, options["model"] or "")
            except OSError as error:
                base.notice(f"{name}: can't be read: {error.strerror}")
                faults += 1
            else:
                _report(name, tally)
                faults += tally.rejected
        if faults:
            raise CommandError(
                f"{count(faults, 'problem')}, listed above. Any good records were kept."
            )


def _import(project: Project, name: str, model: str) -> Tally:
    with base.opened(name) as file:
        size, is_gzip = file.seek(0, 2), file.seek(0) == 0 and file.read(2) == _GZIP_MAGIC
        file.seek(0)
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_gzip else file
        with base.progress(total=size, desc=Path(name).name, unit="B", unit_scale=True) as bar:

            def entries() -> Iterator[Item]:
                for item in read_entries(stream, Identities()):
                    bar.update(0 if file.closed else file.tell() - bar.n)
                    yield item

            return ingest(
                project, entries(), lambda p: base.notice(f"{name}:{p.line}: {p.cause}"), model
            )


def _report(name: str, tally: Tally) -> None:
    if not (tally.added or tally.duplicates or tally.rejected or tally.without_calls):
        base.notice(f"{name}: the file is empty")
        return
    known = f", {tally.duplicates:,} already there" if tally.duplicates else ""
    rejected = f", {count(tally.rejected, 'record')} rejected" if tally.rejected else ""
    base.notice(f"{name}: {count(tally.added, 'call')} imported{known}{rejected}")
    remarks = [
        (tally.estimated, "call", "no usage reported, so tokens are estimated"),
        (tally.completed["usage"], "stored call", "reported usage replaced the estimate"),
        (tally.completed["model"], "stored call", "model filled in, and priced again"),
        (tally.completed["text"], "stored message", "text filled in"),
        (tally.without_request, "call", "no request, so resent history is unknown"),
        (tally.partial, "call", "only part of the usage was reported"),
        (tally.undated, "call", "no timestamp, so dated and priced as of now"),
        (tally.contradictory, "call", "usage contradicts itself; kept as reported"),
        (tally.without_calls, "transcript", "no assistant message, so no calls"),
    ]
    for model, number in tally.unpriced.most_common():
        remedy = f"add a price or an alias for {model!r} in the admin"
        remarks.append(
            (number, "call", f"unpriced; {remedy if model else 'import again with --model'}")
        )
    for number, noun, remark in remarks:
        if number:
            base.notice(f"  {count(number, noun)}: {remark}")
