"""Lets the gateway keep its settings in memory, and learn of a change in one quick query.

The SQL is written out because building a query takes the ORM far longer than running it.
"""

from typing import Any

from django.db import connection
from django.db.models.signals import post_delete, post_save

from ctxdash.store.models import (
    ModelAlias,
    ModelPrice,
    MoneySettings,
    Project,
    ProjectPolicy,
    Upstream,
)
from ctxdash.store.models.projects import new_salt

_STAMP = """
    SELECT project.stamp FROM store_apikey apikey
    JOIN store_project project ON project.id = apikey.project_id WHERE apikey.digest = %s
"""
_SAVED = """
    SELECT conversation.id, side, horizon, sealed, newest_summary
    FROM store_conversation conversation
    LEFT JOIN store_trimstate state ON state.conversation_id = conversation.id
    WHERE project_id = %s AND name = %s
"""


def bump_on_every_change() -> None:
    for model in (Project, ProjectPolicy, Upstream, ModelPrice, ModelAlias, MoneySettings):
        post_save.connect(bump_config_version, model)
        post_delete.connect(bump_config_version, model)


def config_version_of_key(digest: str) -> str | None:
    return next(iter(_row(_STAMP, digest)), None)


def saved_state(project: Project, name: str) -> tuple[Any, ...]:
    return _row(_SAVED, project.pk, name)


def bump_config_version(instance: Any, **kwargs: Any) -> None:
    projects = Project.objects.all()
    if isinstance(instance, Project | ProjectPolicy):
        projects = projects.filter(pk=getattr(instance, "project_id", instance.pk))
    projects.update(config_version=new_salt())


def _row(sql: str, *values: Any) -> tuple[Any, ...]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return cursor.fetchone() or ()
