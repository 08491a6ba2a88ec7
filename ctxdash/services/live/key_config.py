"""A key's project, with the settings that each of its calls needs."""

from typing import NamedTuple

from django.db import Error, connection

from ctxdash.prompts.input_limit import InputLimit
from ctxdash.services.costs.calibration import corrections_of
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.projects import key_digest, project_of_key
from ctxdash.services.upstreams import Upstreams
from ctxdash.store.config_version import config_version_of_key
from ctxdash.store.models import Project


class Setup(NamedTuple):
    project: Project
    upstreams: Upstreams
    book: PriceBook
    corrections: dict[str, float]

    def input_limit(self, model: str) -> InputLimit:
        return InputLimit(self.book.input_limit(model), self.corrections.get(model, 1))


_known: dict[str, Setup] = {}


def setup_of_key(secret: str) -> Setup | None:
    """While the database is away, a key that has worked here goes on working."""
    digest = key_digest(secret)
    try:
        return _current(secret, digest)
    except Error:
        connection.close()  # It may only have gone stale.
    try:
        return _current(secret, digest)
    except Error:
        connection.close()
        if digest not in _known:
            raise
        return _known[digest]


def _current(secret: str, digest: str) -> Setup | None:
    stamp, setup = config_version_of_key(digest), _known.get(digest)
    if setup and setup.project.config_version == stamp:
        return setup
    if stamp and (project := project_of_key(secret)):
        _known[digest] = Setup(project, Upstreams(project), PriceBook(), corrections_of(project.pk))
        return _known[digest]
    _known.pop(digest, None)
    return None
