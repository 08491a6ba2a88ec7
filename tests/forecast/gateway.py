"""Drives ctxdash in this process, through its ASGI application and its commands."""

import asyncio
import io
import json
import os
import uuid
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from unittest import mock

import httpx2
from django.core.management import call_command


class CallFailed(Exception):
    """The gateway, or the provider behind it, didn't answer 200."""


@dataclass(frozen=True)
class Project:
    name: str
    key: str


def new_project(policy_flags, keeps_text=False):
    """Makes an empty project, with the policy active for all of its traffic."""
    name = f"forecast-{uuid.uuid4().hex}"
    if keeps_text:
        run_command("import", os.devnull, "--keep-text", "--project", name)
    run_command("policy", "set", *policy_flags, "--project", name)
    return Project(name, run_command("key", "create", "--project", name).strip())


def replay(project, policy_flags):
    return json.loads(run_command("replay", *policy_flags, "--json", "--project", project.name))


def run_command(*arguments):
    output = io.StringIO()
    with redirect_stderr(io.StringIO()):
        call_command(*arguments, stdout=output)
    return output.getvalue()


class Gateway:
    def __init__(self, runner):
        from ctxdash.asgi import application  # Importing it sets Django up.

        self._application = application
        self._runner = runner
        transport = httpx2.ASGITransport(application)
        self._client = httpx2.AsyncClient(transport=transport, base_url="http://localhost")

    def send(self, project, conversation, body):
        """Makes one call, waits until it is logged, and returns the provider's answer."""
        headers = {"Authorization": f"Bearer {project.key}", "X-Conversation-Id": conversation}
        response = self._runner.run(self._post(body, headers))
        if response.status_code != 200:
            raise CallFailed(f"{response.status_code} {response.text}")
        return response.json()

    async def _post(self, body, headers):
        response = await self._client.post("/v1/chat/completions", json=body, headers=headers)
        await self._drain_log_queue()
        return response

    async def _drain_log_queue(self):
        """The application finishes logging before it acknowledges a shutdown."""
        events = asyncio.Queue()
        events.put_nowait({"type": "lifespan.startup"})
        events.put_nowait({"type": "lifespan.shutdown"})
        await self._application({"type": "lifespan"}, events.get, asyncio.Queue().put)


@contextmanager
def gateway_to(upstream_url):
    with (
        mock.patch.dict(os.environ, CTXDASH_UPSTREAM_URL=upstream_url),
        asyncio.Runner() as runner,
    ):
        yield Gateway(runner)
