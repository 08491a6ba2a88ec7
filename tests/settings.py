"""The real settings, kept away from the developer's own data and environment."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("CTXDASH_")]:
    if not _name.startswith("CTXDASH_TEST_"):
        del os.environ[_name]
os.environ.pop("CELERY_BROKER_URL", None)
POSTGRESQL = os.environ["DATABASE_URL"] = os.environ.get("CTXDASH_TEST_POSTGRESQL", "")
os.environ["CTXDASH_HOME"] = tempfile.mkdtemp(prefix="ctxdash-test-")
atexit.register(shutil.rmtree, os.environ["CTXDASH_HOME"], ignore_errors=True)

from ctxdash.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if not POSTGRESQL:  # A file, as in production: threads lock each other out of one in memory.
    DATABASES["default"]["TEST"] = {"NAME": HOME / "test.sqlite3"}  # noqa: F405
