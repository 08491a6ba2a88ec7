"""Savings' verdict on a roll-out that only adds cache marks, against the stand-in's own bill."""

from datetime import UTC, datetime
from unittest import mock

import pytest

from ctxdash.services.savings import savings_sides_of
from ctxdash.store.models import Project
from tests.downloads import downloaded_rows
from tests.forecast import traffic
from tests.forecast.gateway import gateway_to, new_project
from tests.forecast.harness import START
from tests.forecast.stand_in.provider import Provider, serving

CONVERSATIONS = 56
TURNS = 4


def short_chats():
    calls = traffic.generate("rag", conversations=CONVERSATIONS)
    return [call for call in calls if len(call.messages) <= 2 * TURNS]


def play(provider, calls, send):
    for call in calls:
        provider.now = START.timestamp() + call.at
        provider.reply = call.reply
        send(call)


def roll_out(model, calls):
    """Sends the calls through the gateway, half of the conversations with `cache auto`."""
    provider = Provider()
    provider.now = START.timestamp()

    def now():
        return datetime.fromtimestamp(provider.now, UTC)

    with (
        serving(provider) as url,
        gateway_to(url) as gateway,
        mock.patch("django.utils.timezone.now", now),
    ):
        project = new_project(["--strategy", "full", "--cache", "auto", "--rollout", "50"])
        Project.objects.filter(name=project.name).update(salt="the same sides every time")
        play(
            provider, calls, lambda call: gateway.send(project, call.conversation, call.body(model))
        )
    return Project.objects.get(name=project.name), provider.bill


def bill_without_the_gateway(model, calls):
    provider = Provider()
    play(provider, calls, lambda call: provider.complete(call.body(model)))
    return provider.bill


def test_marks_alone_save_what_the_provider_says(transactional_db, admin_client):
    calls = short_chats()
    project, bill = roll_out("claude-sonnet-4-5", calls)
    truly_saved = bill_without_the_gateway("claude-sonnet-4-5", calls) - bill

    assert savings_sides_of(project)[0].compare().total("marked_calls") > 0

    page = admin_client.get("/savings/", {"project": project.name}).text
    assert "where it was on, and dropped nothing." in page
    last = downloaded_rows(admin_client.get("/savings/", {"project": project.name, "csv": 1}))[-1]
    assert float(last["estimated_saved_so_far_usd"]) == pytest.approx(truly_saved, rel=0.01)
    assert float(last["saved_so_far_low_usd"]) < truly_saved < float(last["saved_so_far_high_usd"])
