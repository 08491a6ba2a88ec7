import json

import pytest

from ctxdash.store.models import Project
from tests.services.rehearsal.scripted import WINDOW, needs_the_order, order_chat


@pytest.fixture
def keeps_text(project):
    Project.objects.update(keep_text=True)
    project.refresh_from_db()


@pytest.fixture
def chats(keeps_text, record):
    return lambda count, **shape: record(*(order_chat(n, **shape) for n in range(count)))


@pytest.fixture
def rehearse(command, provider):
    provider.answer = needs_the_order

    def run(*flags, policy=WINDOW):
        return json.loads(command("rehearse", "--json", "--model", "gpt-4o", *policy, *flags).out)

    return run
