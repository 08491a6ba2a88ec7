"""`ctxdash key`: creates, lists and revokes API keys."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base
from ctxdash.services.projects import issue_key
from ctxdash.store.models import ApiKey
from ctxdash.store.models.projects import KEY_PREFIX_LENGTH


class Command(base.Command):
    help = "`key create` prints a new API key, once. `key list` and `key revoke` go by its start."
    needs_costs = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["create", "list", "revoke"])
        parser.add_argument(
            "key", nargs="?", default="", help="the key to revoke, or its start as listed"
        )
        parser.add_argument("--name", type=base.short_name, help="what will use the key")

    def handle(self, *args: Any, **options: Any) -> None:
        keys = ApiKey.objects.filter(project__name=options["project"])
        if options["action"] == "create":
            project = base.project_for_traffic(options["project"])
            self.stdout.write(issue_key(ApiKey(project=project, name=options["name"] or "")))
        elif options["action"] == "list":
            for key in keys.order_by("pk"):
                self.stdout.write(
                    f"{key.prefix}  {key.created_at:%Y-%m-%d}  {base.printable(key.name)}"
                )
        else:
            revoked, _ = keys.filter(prefix=options["key"][:KEY_PREFIX_LENGTH]).delete()
            if not revoked:
                raise CommandError(
                    f"The project {options['project']!r} has no such key. Name another with --project."
                )
            base.notice("Revoked.")
