"""Which provider serves a model."""

import os

from django.db.models import Q

from ctxdash.providers.client import Endpoint
from ctxdash.store.models import Project, Upstream


class NoUpstream(Exception):
    """Its message says how to set one."""


class Upstreams:
    """A snapshot of those open to a project: the most particular first, the environment's last."""

    def __init__(self, project: Project) -> None:
        rows = Upstream.objects.filter(Q(project=project) | Q(project=None))
        self.all = sorted(
            rows, key=lambda row: (not row.model_patterns.strip(), not row.project_id)
        )
        if url := os.environ.get("CTXDASH_UPSTREAM_URL", "").strip():
            variable = "CTXDASH_UPSTREAM_API_KEY"
            key_variable = variable if os.environ.get(variable) else ""
            self.all.append(Upstream(name="default", base_url=url, key_variable=key_variable))

    def endpoint(self, model: str) -> Endpoint:
        return endpoint_of(self.serving(model))

    def serving(self, model: str) -> Upstream:
        for upstream in self.all:
            if upstream.serves(model):
                return upstream
        raise NoUpstream(
            f"No upstream serves {model[:100]!r}. Add one in the admin, or set CTXDASH_UPSTREAM_URL."
        )


def endpoint_of(upstream: Upstream) -> Endpoint:
    variable = upstream.key_variable
    key = os.environ.get(variable, "").strip() if variable.endswith("_API_KEY") else ""
    if variable and not (key and key.isascii() and key.isprintable()):
        raise NoUpstream(f"The upstream {upstream.name!r} needs a key in the variable {variable}.")
    return Endpoint(upstream.base_url, key)
