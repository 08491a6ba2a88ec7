from argparse import ArgumentParser
from typing import Any

from ctxdash.cli import base
from ctxdash.services.projects import issue_key
from ctxdash.store.models import ApiKey


class Command(base.Command):
    help = "`key create` prints a new API key. It can't be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["create"])
        parser.add_argument("--name", type=base.short_name, help="what will use the key")

    def handle(self, *args: Any, **options: Any) -> None:
        project = base.project_for_traffic(options["project"])
        self.stdout.write(issue_key(ApiKey(project=project, name=options["name"] or "")))
