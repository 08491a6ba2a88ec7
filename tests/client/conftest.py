import pytest

from ctxdash.client import Client
from ctxdash.services.policies import activate
from ctxdash.services.projects import ensure_project, issue_key
from ctxdash.store.models import ApiKey, Call
from ctxdash.trim import Policy
from tests.gateway.conftest import server_url  # noqa: F401
from tests.protocols.stand_in import serving

BULK = "\n".join(f"line {number} of a long listing" for number in range(250))


@pytest.fixture
def stand_in(monkeypatch):
    """The provider. Every SDK's default address leads to it, and no tracer is on."""
    with serving() as server:
        variables = {
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": "sk-FAKE",
            "ANTHROPIC_BASE_URL": server.url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": "sk-FAKE",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "LANGCHAIN_TRACING_V2": "false",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server


class Dashboard:
    """A real server, and a client of it."""

    def __init__(self, url):
        self.url = url
        self.project = ensure_project("default")
        self.key = issue_key(ApiKey(project=self.project))
        self.clients = []

    def client(self, **options):
        """Makes a client, which fetches the policy before its first call as a new process would."""
        self.clients.append(Client(self.url, self.key, **{"wait_seconds": 30, **options}))
        return self.clients[-1]

    def use(self, *thresholds, rollout=100, **more):
        activate(self.project, Policy(*thresholds, **more), rollout, "test")

    def calls(self):
        assert all(client.flush(60) for client in self.clients)
        return list(Call.objects.order_by("timestamp"))


@pytest.fixture
def dashboard(transactional_db, server_url, caplog):  # noqa: F811
    """Fails a test whose client had to fall back or warn, unless it clears `caplog`."""
    dashboard = Dashboard(server_url)
    yield dashboard
    dashboard.calls()
    records = caplog.get_records("call")
    assert not [record.getMessage() for record in records if record.name == "ctxdash.client"]


def billed(exchange):
    """Gives the input, cache reads, cache writes and output that the stand-in charged for."""
    usage = exchange.response["usage"]
    if "prompt_tokens" in usage:
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        return usage["prompt_tokens"], cached, 0, usage["completion_tokens"]
    if "input_tokens_details" in usage:
        cached = usage["input_tokens_details"]["cached_tokens"]
        return usage["input_tokens"], cached, 0, usage["output_tokens"]
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    return usage["input_tokens"] + read + written, read, written, usage["output_tokens"]


def logged(call):
    return call.input_tokens, call.cache_read_tokens, call.cache_write_tokens, call.output_tokens
