"""A data folder that is thrown away, for running the comparison outside pytest."""

import os

import django
from django.core.management import call_command


def set_up_django():
    os.environ.pop("CTXDASH_TEST_POSTGRESQL", None)  # Or the projects would be left on that server.
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    call_command("migrate", verbosity=0)
