"""`ctxdash imports`: lists a project's imports, and takes one back."""

import time
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.utils import timezone

from ctxdash.cli import base
from ctxdash.lib.i18n import ngettext
from ctxdash.services.ingest import undoing
from ctxdash.store.models import Import, Undo

_POLL_SECONDS = 0.5


class Command(base.Command):
    help = "`imports` lists what was imported. `imports undo ID` removes the calls that one added."
    needs_costs = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", nargs="?", choices=["list", "undo"], default="list")
        parser.add_argument("id", nargs="?", type=base.whole_number, help="as listed")
        parser.add_argument("--yes", action="store_true", help="don't ask first")

    def handle(self, *args: Any, **options: Any) -> None:
        imports = Import.objects.filter(project__name=options["project"]).select_related("undo")
        if options["action"] == "list":
            for record in imports.reverse():
                self.stdout.write(base.printable(_line(record)))
            if not imports.exists():
                base.notice(f"Nothing has been imported into {options['project']!r}.")
        elif found := imports.filter(pk=options["id"]).first():
            _undo(found, is_confirmed=options["yes"])
        else:
            raise CommandError(
                f"Give the ID of an import into {options['project']!r}, as `ctxdash imports` lists it."
            )


def _line(record: Import) -> str:
    when = f"{timezone.localtime(record.started_at):%Y-%m-%d %H:%M}"
    name = record.name + (f" and {record.other_paths} more" if record.other_paths else "")
    state = f"  ({record.state})" if record.state else ""
    return f"{record.pk:>4}  {when}  {_calls(record.calls_added):>15}  {name}{state}"


def _undo(record: Import, *, is_confirmed: bool) -> None:
    if Undo.objects.filter(target=record, state=Undo.State.DONE).exists():
        base.notice(f"Import {record.pk} is already undone.")
        return
    number = record.calls.count()
    question = base.printable(f"Remove the {_calls(number)} that {record.name} added?")
    if not is_confirmed and not base.confirmed(question):
        raise CommandError("Nothing was removed. Confirm with --yes.")
    undo = undoing.start_undo(record)
    with base.progress(total=number, desc="Undoing", unit=" calls") as bar:
        while True:
            undoing.run_undo(undo.pk, on_progress=bar.update)
            undo.refresh_from_db()
            if not undo.is_unfinished:
                break
            time.sleep(_POLL_SECONDS)  # A worker was first, or the database was busy.
    if undo.state != Undo.State.DONE:
        raise CommandError(f"The undo stopped: {' '.join(undo.notices)} Run this again to go on.")
    base.notice(f"Removed {_calls(undo.calls_removed)}.")


def _calls(number: int) -> str:
    return ngettext("{0} call", "{0} calls", number)
