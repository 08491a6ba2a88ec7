"""`ctxdash import`: reads logs into a project."""

import signal
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import InterfaceError, OperationalError, connection

from ctxdash.cli import base
from ctxdash.cli.import_dry_run import DryRunPrinter
from ctxdash.cli.import_run import ImportRun
from ctxdash.formats.decoding import checked_encoding
from ctxdash.formats.tables import TableOptions
from ctxdash.formats.tables.columns import COLUMNS, MAPPABLE
from ctxdash.formats.tables.options import checked_time_zone
from ctxdash.lib.i18n import ngettext
from ctxdash.services.ingest.batches import Additions, ImportUndone
from ctxdash.services.ingest.dry_run import DryRun
from ctxdash.store.models import Project

_WATCH_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 5


class Command(base.Command):
    help = "Import logs, traces and usage tables. Safe to repeat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "files", nargs="+", metavar="PATH",
            help="JSON or CSV, gzipped or not; a folder or zip of them, such as ~/.claude; - for stdin",
        )  # fmt: skip
        add("--user", type=base.short_name, help="for calls that name no user")
        add("--tag", type=base.short_name, action="append", help="for every call; may be repeated")
        add("--dry-run", action="store_true", help="show how it would be read, and store nothing")
        add("--watch", action="store_true", help="keep importing what is added, until stopped")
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
        table = TableOptions(
            columns=dict(options["column"] or ()),
            date_order=options["date_order"],
            encoding=options["encoding"],
            time_zone=options["time_zone"],
            has_default_model=bool(options["model"]),
        )
        additions = Additions(options["user"] or "", tuple(options["tag"] or ()))
        names = options["files"]
        model = options["model"] or ""
        if options["dry_run"]:
            self._dry_run(table, additions, options)
            return
        project = base.project_for_traffic(options["project"])
        if options["keep_text"] and not project.keep_text:
            project.keep_text = True
            project.save(update_fields=["keep_text"])
        run = ImportRun(project, names, table, model, additions, is_watching=options["watch"])
        try:
            if options["watch"]:
                _check_watchable(names)
                _watch(run)
                return
            run.import_what_is_new()
        except ImportUndone:
            raise CommandError("Stopped: someone has undone this import.") from None
        except Project.DoesNotExist:
            raise CommandError("Stopped: someone has deleted this project.") from None
        if run.problems:
            counted = ngettext("{0} problem", "{0} problems", run.problems)
            raise CommandError(f"{counted}, listed above. Any good records were kept.")

    def _dry_run(self, table: TableOptions, additions: Additions, options: dict[str, Any]) -> None:
        if options["watch"]:
            raise CommandError("--dry-run can't go with --watch.", returncode=2)
        project = Project.objects.filter(name=options["project"]).first() or Project()
        dry_run = DryRun(project, options["model"] or "", additions)
        printer = DryRunPrinter(dry_run, table, self.stdout.write)
        for name in options["files"]:
            printer.show(name)
        if printer.problems:
            counted = ngettext("{0} problem", "{0} problems", printer.problems)
            raise CommandError(f"{counted}, listed above. Nothing was stored.")
        base.notice("Nothing was stored.")


def _watch(run: ImportRun) -> None:
    """Imports what is new, again and again, until it is interrupted or told to end."""
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    base.notice("Watching for new calls. Ctrl-C stops.")
    try:
        while True:
            began = time.monotonic()
            try:
                run.import_what_is_new()
            except (OperationalError, InterfaceError) as error:
                base.notice(f"The database can't be used just now: {error}")
                connection.close()
            # Long logs take long to read again, and then it rests for as long.
            time.sleep(min(max(_WATCH_SECONDS, time.monotonic() - began), _LONGEST_PAUSE_SECONDS))
    except KeyboardInterrupt:
        base.notice("Stopped watching.")
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _check_watchable(names: list[str]) -> None:
    for name in names:
        if name == "-" or not (Path(name).is_dir() or Path(name).is_file()):
            raise CommandError(f"Can't watch {name}: it is no file or folder.", returncode=2)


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
