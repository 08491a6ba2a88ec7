import httpx2
import pytest

from tests.gateway.conftest import Gateway, log_queue, server_url  # noqa: F401
from tests.protocols.stand_in import serving


@pytest.fixture
def upstream(monkeypatch):
    with serving() as server:
        monkeypatch.setenv("CTXDASH_UPSTREAM_URL", server.url)
        monkeypatch.setenv("CTXDASH_UPSTREAM_API_KEY", "sk-FAKE-123")
        yield server


@pytest.fixture
def gateway(transactional_db, upstream, server_url):  # noqa: F811
    yield Gateway(server_url)
    log_queue.flush()


@pytest.fixture
def http(gateway):
    with httpx2.Client(base_url=gateway.url, timeout=60) as client:
        yield client
