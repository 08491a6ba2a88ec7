"""`ctxdash export`: writes a row for each call."""

import sys
from argparse import ArgumentParser
from typing import Any

from ctxdash.cli import base
from ctxdash.services import exports
from ctxdash.store.models import Call

_WRITERS: dict[str, Any] = {"jsonl": exports.write_jsonl, "csv": exports.write_csv}


class Command(base.Command):
    help = "Write a row a call to standard output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--format", choices=_WRITERS, default="jsonl", help="default: jsonl")

    def handle(self, *args: Any, **options: Any) -> None:
        base.existing_project(options["project"])
        rows = exports.call_rows(Call.objects.filter(project__name=options["project"]))
        _WRITERS[options["format"]](rows, options.get("stdout") or sys.stdout)
