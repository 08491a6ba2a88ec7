import sys
from argparse import ArgumentParser
from typing import Any

from ctxdash.cli import base
from ctxdash.services import exports

_WRITERS = {"jsonl": exports.write_jsonl, "csv": exports.write_csv}


class Command(base.Command):
    help = "Write a row a call to standard output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--format", choices=_WRITERS, default="jsonl", help="default: jsonl")

    def handle(self, *args: Any, **options: Any) -> None:
        base.existing_project(options["project"])
        rows = exports.rows_of(options["project"])
        _WRITERS[options["format"]](rows, options.get("stdout") or sys.stdout)
