from importlib import import_module

import pytest
from django.apps import apps
from django.core.exceptions import ValidationError

from ctxdash.providers.apis import Api
from ctxdash.providers.client import Endpoint
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Upstream
from ctxdash.store.models.upstreams import validate_base_url

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
DEEPSEEK = "https://api.deepseek.com"


@pytest.mark.parametrize(
    ("base", "api", "path", "url"),
    [
        (ANTHROPIC, Api.MESSAGES, "messages", f"{ANTHROPIC}/v1/messages"),
        (f"{ANTHROPIC}/v1/", Api.MESSAGES, "messages", f"{ANTHROPIC}/v1/messages"),
        (ANTHROPIC, Api.CHAT, "chat/completions", f"{ANTHROPIC}/v1/chat/completions"),
        (f"{DEEPSEEK}/anthropic", Api.MESSAGES, "messages", f"{DEEPSEEK}/anthropic/v1/messages"),
        (DEEPSEEK, Api.CHAT, "chat/completions", f"{DEEPSEEK}/chat/completions"),
        (f"{OPENAI}?v=1", Api.RESPONSES, "responses", f"{OPENAI}/responses?v=1"),
    ],
)
def test_a_base_url_reaches_the_route_however_it_is_typed(base, api, path, url):
    assert Endpoint(base).url_of(path, api) == url


@pytest.mark.parametrize(
    "route", ["/chat/completions", "/messages", "/messages/count_tokens", "/responses"]
)
def test_a_pasted_route_is_refused(route):
    with pytest.raises(ValidationError, match=f"Leave out {route}\\."):
        validate_base_url(f"{OPENAI}{route}/")


@pytest.mark.parametrize(
    ("url", "apis"),
    [
        (OPENAI, {Api.CHAT, Api.RESPONSES, Api.EMBEDDINGS}),
        (ANTHROPIC, {Api.CHAT, Api.MESSAGES}),
        (f"{DEEPSEEK}/anthropic", {Api.MESSAGES}),
    ],
)
def test_with_no_api_ticked_the_address_decides(db, url, apis):
    Upstream.objects.create(name="new", base_url=url)
    assert Upstream.objects.get().apis == apis


def test_a_model_goes_to_the_upstream_that_speaks_its_api(project, monkeypatch):
    Upstream.objects.create(name="chat", base_url=DEEPSEEK, speaks_chat=True)
    Upstream.objects.create(name="native", base_url=f"{DEEPSEEK}/anthropic")
    upstreams = Upstreams(project)
    assert upstreams.serving("deepseek-chat").name == "chat"
    assert upstreams.serving("deepseek-chat", Api.MESSAGES).name == "native"
    with pytest.raises(NoUpstream, match="If 'chat' speaks it, tick 'Responses'"):
        upstreams.serving("deepseek-chat", Api.RESPONSES)

    monkeypatch.setenv("CTXDASH_UPSTREAM_URL", OPENAI)
    names = [Upstreams(project).serving("deepseek-chat", api).name for api in Api]
    assert names == ["chat", "native", "default", "default"]


@pytest.mark.parametrize("url", [ANTHROPIC, f"{ANTHROPIC}/v1"])
def test_anthropic_caches_in_its_own_api_only(url):
    upstream = Upstream(base_url=url)
    assert upstream.can_be_sent_cache_fields(Api.MESSAGES)
    assert not upstream.can_be_sent_cache_fields(Api.CHAT)


@pytest.mark.parametrize(
    ("url", "apis"),
    [
        (OPENAI, {Api.CHAT, Api.RESPONSES, Api.EMBEDDINGS}),
        (f"{ANTHROPIC}/v1/", {Api.CHAT, Api.MESSAGES}),
        ("https://proxy.example/anthropic/v1", {Api.CHAT, Api.MESSAGES}),
    ],
)
def test_an_upstream_from_before_the_ticks_still_speaks_chat(db, url, apis):
    Upstream.objects.bulk_create([Upstream(name="old", base_url=url)])
    migration = import_module("ctxdash.store.migrations.0011_upstream_apis_and_summary_model")
    migration.tick_apis(apps, None)
    assert Upstream.objects.get().apis == apis
