import hashlib
import secrets
import shlex

from django.db import transaction

from ctxdash.services.policies import start_policy
from ctxdash.store.models import ApiKey, Project
from ctxdash.store.models.projects import KEY_PREFIX_LENGTH

DEFAULT_PROJECT = "default"


@transaction.atomic
def ensure_project(name: str, **defaults: bool) -> Project:
    project, is_new = Project.objects.get_or_create(name=name, defaults=defaults)
    if is_new:
        start_policy(project)
    return project


def locked(project: Project) -> Project:
    """Makes its writers take turns until the transaction ends, and gives its row as it is now."""
    return Project.objects.select_for_update().get(pk=project.pk)


def project_flag(name: str) -> str:
    """What a command that we suggest needs in order to act on this project."""
    return "" if name in ("", DEFAULT_PROJECT) else f" --project={shlex.quote(name)}"


def issue_key(key: ApiKey) -> str:
    """Saves `key` and returns its secret, which is stored only as a hash."""
    secret = f"ctx_{secrets.token_hex(24)}"
    key.prefix, key.digest = secret[:KEY_PREFIX_LENGTH], key_digest(secret)
    key.save()
    return secret


def project_of_key(secret: str) -> Project | None:
    return Project.objects.select_related("active").filter(keys__digest=key_digest(secret)).first()


def key_digest(secret: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
