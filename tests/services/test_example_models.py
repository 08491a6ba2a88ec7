import pytest

from ctxdash.providers.apis import Api
from ctxdash.services import example_models
from ctxdash.services.example_models import ExampleModel, example_model
from ctxdash.services.upstreams import Upstreams
from ctxdash.store.models import Upstream


@pytest.fixture
def listed(monkeypatch):
    """The models that any upstream lists. No upstream is really asked."""
    names = []
    example_models._listed_at.cache_clear()
    monkeypatch.setattr(example_models, "list_models", lambda *_: names)
    yield names
    example_models._listed_at.cache_clear()


@pytest.mark.parametrize(
    ("url", "patterns", "api", "expected"),
    [
        ("http://127.0.0.1/v1", "text-embedding-v4 qwen* Qwen-Plus", Api.CHAT, "Qwen-Plus"),
        ("https://api.openai.com/v1", "gpt-4o*", Api.RESPONSES, "gpt-4o-mini"),
        ("https://api.anthropic.com", "", Api.CHAT, "claude-haiku-4-5"),
        ("https://api.deepseek.com/anthropic", "", Api.MESSAGES, "deepseek-v4-flash"),
        ("http://127.0.0.1/v1", "", Api.CHAT, "llama3.2:3b"),
        ("http://127.0.0.1/v1", "house-*", Api.CHAT, "house-mini"),
    ],
)
def test_the_model_is_one_that_is_served(project, listed, url, patterns, api, expected):
    listed += ["nomic-embed-text", 'a"; echo "', "--help", "llama3.2:3b", "house-mini"]
    Upstream.objects.create(name="only", base_url=url, model_patterns=patterns)
    assert example_model(Upstreams(project), api) == ExampleModel(expected)


def test_an_upstream_is_asked_for_its_models(project, provider):
    example_models._listed_at.cache_clear()
    assert example_model(Upstreams(project), Api.CHAT) == ExampleModel("gpt-4o")


def test_with_nothing_to_go_by_the_page_says_that_it_guessed(project, listed, admin_client):
    Upstream.objects.create(name="silent", base_url="http://127.0.0.1/v1")
    assert "gpt-5.4-mini is a guess" in admin_client.get("/connect/").text


def test_the_page_names_the_api_that_no_upstream_speaks(project, listed, admin_client, monkeypatch):
    monkeypatch.setenv("CTXDASH_UPSTREAM_URL", "https://api.deepseek.com/anthropic")
    snippets = admin_client.get("/connect/").context["snippets"]
    missing = {snippet.client.name: snippet.missing_api for snippet in snippets}
    assert (missing["codex"], missing["claude_code"], missing["post"]) == ("Responses", "", "")
    assert [snippet.client.name for snippet in snippets if snippet.is_chosen] == ["anthropic"]
