"""Finds the upstream that serves a model, with its address and key."""

import os

from django.db.models import Q

from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.apis import Api
from ctxdash.providers.client import Endpoint, Route
from ctxdash.store.models import Project, Upstream
from ctxdash.store.models.upstreams import API_NAMES, usual_apis


class NoUpstream(Exception):
    """No usable upstream serves the model. The message says how to set one."""


class Upstreams:
    """A snapshot of the upstreams open to a project, in the order in which they are tried.

    Those that name their models come first, and among equals the project's own. The one that the
    environment sets comes last, and is taken to speak every API.
    """

    def __init__(self, project: Project) -> None:
        rows = Upstream.objects.filter(Q(project=project) | Q(project=None))
        self.all = sorted(
            rows, key=lambda row: (not row.model_patterns.strip(), not row.project_id)
        )
        if url := os.environ.get("CTXDASH_UPSTREAM_URL", "").strip():
            variable = "CTXDASH_UPSTREAM_API_KEY"
            key_variable = variable if os.environ.get(variable) else ""
            default = Upstream(name="default", base_url=url, key_variable=key_variable)
            default.apis = set(Api)
            self.all.append(default)

    def route(self, model: str) -> Route:
        """Gives the address, key and API for our own calls to the model. Raises NoUpstream."""
        chatting = (each for each in self.all if each.apis != {Api.EMBEDDINGS})
        upstream = next((each for each in chatting if each.serves(model)), None)
        upstream = upstream or self.serving(model)  # Which raises, and says what to set.
        return Route(endpoint_of(upstream), _apis_to_call(upstream, model))

    def take_cache_fields(self, model: str, api: Api) -> bool:
        """Tells whether the model's upstream may be sent cache marks and a key; true if it has none."""
        upstream = next((each for each in self.speaking(api) if each.serves(model)), None)
        return upstream is None or upstream.can_be_sent_cache_fields(api)

    def speaking(self, api: Api) -> list[Upstream]:
        return [upstream for upstream in self.all if upstream.speaks(api)]

    def serving(self, model: str, api: Api = Api.CHAT) -> Upstream:
        """Gives the first upstream that serves the model in this API. Raises NoUpstream."""
        for upstream in self.speaking(api):
            if upstream.serves(model):
                return upstream
        for upstream in self.all:
            if upstream.serves(model):
                raise NoUpstream(
                    gettext_noop(
                        "No upstream serves %(model)s in the %(api)s API. If %(name)s speaks it, "
                        "tick '%(api)s' on that upstream in the admin; if not, add one that does."
                    )
                    % {
                        "model": repr(model[:100]),
                        "api": API_NAMES[api],
                        "name": repr(upstream.name),
                    }
                )
        raise NoUpstream(
            gettext_noop(
                "No upstream serves %(model)s. Add one in the admin, or set CTXDASH_UPSTREAM_URL."
            )
            % {"model": repr(model[:100])}
        )


def _apis_to_call(upstream: Upstream, model: str) -> tuple[Api, ...]:
    """Chooses Chat where it is spoken, except at an address that is made for Messages."""
    if not upstream.speaks(Api.MESSAGES):
        return (Api.CHAT,) if upstream.speaks(Api.CHAT) else (Api.RESPONSES,)
    if not upstream.speaks(Api.CHAT) or Api.MESSAGES in usual_apis(upstream.base_url):
        return (Api.MESSAGES,)
    if "claude" in model.lower():  # Nothing says whether CTXDASH_UPSTREAM_URL really speaks Chat.
        return (Api.CHAT, Api.MESSAGES)
    return (Api.CHAT,)


def endpoint_of(upstream: Upstream) -> Endpoint:
    """Gives the upstream's address, with its key from the environment. Raises NoUpstream."""
    variable = upstream.key_variable
    if not variable:
        return Endpoint(upstream.base_url)
    key = ""
    if variable.endswith("_API_KEY"):  # Or an admin could have any of the server's secrets sent.
        key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise NoUpstream(
            gettext_noop("The upstream %(name)s needs a key in the variable %(variable)s.")
            % {"name": repr(upstream.name), "variable": variable}
        )
    return Endpoint(upstream.base_url, key)
