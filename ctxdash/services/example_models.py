"""Picks a model that a project's upstreams serve, for an example call."""

import re
import time
from functools import lru_cache
from typing import NamedTuple

from ctxdash.providers.apis import Api
from ctxdash.providers.catalog import provider_at
from ctxdash.providers.client import CallFailed, Endpoint, list_models
from ctxdash.services.upstreams import NoUpstream, Upstreams, endpoint_of
from ctxdash.store.models import Upstream
from ctxdash.store.models.upstreams import usual_apis

_OPENAIS = ("gpt-5.4-mini", "gpt-4o-mini")
_ANTHROPICS = ("claude-haiku-4-5", "claude-sonnet-4-6")
USUAL_MODELS = {Api.CHAT: _OPENAIS, Api.RESPONSES: _OPENAIS, Api.MESSAGES: _ANTHROPICS}
_BY_PROVIDER = {"openai": _OPENAIS, "anthropic": _ANTHROPICS, "deepseek": ("deepseek-v4-flash",)}

_PLAIN_NAME = re.compile(r"[\w/][\w.:/@+-]{0,199}", re.ASCII)  # Needs no quoting in any snippet.
_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|bge-|whisper|tts|transcribe|audio|realtime|image|dall-e|moderation", re.I
)
_WAIT_SECONDS = 2
_REUSE_SECONDS = 60


class ExampleModel(NamedTuple):
    name: str
    is_guess: bool = False


def example_model(upstreams: Upstreams, api: Api) -> ExampleModel | None:
    """Gives None if no upstream speaks the API. It may ask an upstream for its models."""
    speaking = [each for each in upstreams.speaking(api) if not _is_known_to_lack(each, api)]
    if not speaking:
        return None
    for upstream in speaking:
        named = [*upstream.patterns, *_BY_PROVIDER.get(provider_at(upstream.base_url), ())]
        if usable := _usable(upstream, named):
            return ExampleModel(usable[0])
    # A page waits for this, so only one upstream is asked.
    if usable := _usable(speaking[0], _listed_by(speaking[0])):
        usual = (name for name in usable if name.endswith(USUAL_MODELS[api]))
        return ExampleModel(next(usual, usable[0]))
    guesses = [
        name for each in speaking for name in _usable(each, [*USUAL_MODELS[api], *_ANTHROPICS])
    ]
    return ExampleModel(guesses[0] if guesses else USUAL_MODELS[api][0], is_guess=True)


def _is_known_to_lack(upstream: Upstream, api: Api) -> bool:
    """Tells whether it is the environment's, which is tried for every API, but can't speak this."""
    is_known = provider_at(upstream.base_url) in _BY_PROVIDER
    return upstream.pk is None and is_known and api not in usual_apis(upstream.base_url)


def _usable(upstream: Upstream, names: list[str]) -> list[str]:
    return [
        name
        for name in names
        if _PLAIN_NAME.fullmatch(name) and not _NOT_FOR_CHAT.search(name) and upstream.serves(name)
    ]


def _listed_by(upstream: Upstream) -> list[str]:
    api = Api.MESSAGES if upstream.apis == {Api.MESSAGES} else Api.CHAT
    try:
        return _listed_at(endpoint_of(upstream), api, period=time.monotonic() // _REUSE_SECONDS)
    except NoUpstream:
        return []


@lru_cache(maxsize=32)
def _listed_at(endpoint: Endpoint, api: Api, period: float) -> list[str]:
    """Asks once in each `period`, even if the endpoint fails."""
    try:
        return list_models(endpoint, api, _WAIT_SECONDS)
    except CallFailed:
        return []
