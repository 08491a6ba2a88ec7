"""`ctxdash import`: reads logs into a project."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base, import_hints
from ctxdash.formats import Item, Problem
from ctxdash.formats.decoding import checked_encoding
from ctxdash.formats.files import read_file
from ctxdash.formats.tables import TableOptions, UnknownColumns
from ctxdash.formats.tables.columns import COLUMNS, MAPPABLE
from ctxdash.formats.tables.options import checked_time_zone
from ctxdash.lib.i18n import ngettext
from ctxdash.services.ingest import import_report, imports
from ctxdash.services.ingest.batches import ImportCounts, ImportUndone, ingest
from ctxdash.store.models import Import


class Command(base.Command):
    help = "Import logs, traces and usage tables. Safe to repeat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("files", nargs="+", metavar="FILE", help="JSON or CSV, gzipped or not; - for stdin")
        add(
            "--keep-text",
            action="store_true",
            help="keep redacted text in this project from now on",
        )
        add("--model", type=base.short_name, help="for records that name no model")
        add(
            "--column", type=_column, action="append", metavar="OURS=YOURS",
            help=f"a table's column for one of {', '.join(MAPPABLE)}; may be repeated",
        )  # fmt: skip
        add(
            "--date-order",
            choices=["day-first", "month-first"],
            help="for dates such as 01/02/2026",
        )
        add(
            "--time-zone",
            type=_checked_by(checked_time_zone),
            default="",
            metavar="ZONE",
            help="of a table's times that name none, such as Asia/Shanghai (default: UTC)",
        )
        add(
            "--encoding",
            type=_checked_by(checked_encoding),
            default="",
            help="of files that are neither UTF-8 nor UTF-16, such as gbk or cp1252",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        project = base.project_for_traffic(options["project"])
        if options["keep_text"] and not project.keep_text:
            project.keep_text = True
            project.save(update_fields=["keep_text"])
        table = TableOptions(
            columns=dict(options["column"] or ()),
            date_order=options["date_order"],
            encoding=options["encoding"],
            time_zone=options["time_zone"],
            has_default_model=bool(options["model"]),
        )
        problems = 0
        try:
            with imports.by_command(project, options["files"]) as record:
                for name in options["files"]:
                    problems += _import(record, name, table, options["model"] or "")
        except ImportUndone:
            raise CommandError("Stopped: someone has undone this import.") from None
        if problems:
            counted = ngettext("{0} problem", "{0} problems", problems)
            raise CommandError(f"{counted}, listed above. Any good records were kept.")


def _import(record: Import, name: str, table: TableOptions, model: str) -> int:
    """Imports one file, reports on it, and returns the number of problems."""
    try:
        counts = _read(record, name, table, model)
    except OSError as error:
        base.notice(f"{name}: can't be read: {error.strerror}")
        return 1
    except UnknownColumns as error:
        base.notice(f"{name}:{error.header.line}: {import_hints.question_with_flag(error)}")
        return 1
    base.notice(f"{name}: {import_report.headline(counts)}")
    for remark in import_report.remarks(counts):
        base.notice(f"  {import_hints.with_flag(remark)}")
    return counts.rejected


def _read(record: Import, name: str, table: TableOptions, model: str) -> ImportCounts:
    def report(problem: Problem) -> None:
        base.notice(f"{name}:{problem.line}: {import_hints.with_flag(problem.cause)}")

    with (
        base.opened(name) as file,
        base.progress(
            total=file.seek(0, 2), desc=Path(name).name, unit="B", unit_scale=True
        ) as bar,
    ):

        def items() -> Iterator[Item]:
            for item in read_file(file, table):
                bar.update(0 if file.closed else file.tell() - bar.n)
                yield item

        return ingest(record.project, items(), report, default_model=model, record=record)


def _checked_by(check: Callable[[str], str]) -> Callable[[str], str]:
    """Makes a flag's type of a check that raises ValueError, keeping its message."""

    def checked(text: str) -> str:
        try:
            return check(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return checked


def _column(text: str) -> tuple[str, str]:
    ours, equals, theirs = (part.strip() for part in text.partition("="))
    if not equals or ours not in COLUMNS:
        raise ArgumentTypeError(f"write OURS=YOURS, where OURS is one of {', '.join(MAPPABLE)}")
    return ours, theirs
