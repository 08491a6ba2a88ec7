"""The real settings, kept away from the developer's own data and environment."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("CTXDASH_")]:
    if not _name.startswith("CTXDASH_TEST_"):
        del os.environ[_name]
os.environ.pop("DATABASE_URL", None)
os.environ["CTXDASH_HOME"] = tempfile.mkdtemp(prefix="ctxdash-test-")
atexit.register(shutil.rmtree, os.environ["CTXDASH_HOME"], ignore_errors=True)

from ctxdash.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# A file, as in production: threads that share one in memory lock each other out.
DATABASES["default"]["TEST"] = {"NAME": HOME / "test.sqlite3"}  # noqa: F405
