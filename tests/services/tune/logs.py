"""Logs of traffic that a stand-in provider billed, with its cache."""

from datetime import timedelta

from tests.forecast import traffic
from tests.forecast.harness import START
from tests.forecast.stand_in.models import MODELS
from tests.forecast.stand_in.provider import Provider


def billed_log(model, shape, marks="none", conversations=2, dated=True):
    """Gives one record for each call, with the usage that the provider reported."""
    provider = Provider()
    mark_field = MODELS[model].new_cache().mark_field
    records = []
    for call in traffic.generate(shape, conversations=conversations):
        provider.now = START.timestamp() + call.at
        provider.reply = call.reply
        request = call.body(model, marks, mark_field)
        response = provider.complete(request)
        del response["created"]
        record = {"conversation_id": call.conversation, "request": request, "response": response}
        if dated:
            record["timestamp"] = (START + timedelta(seconds=call.at)).isoformat()
        records.append(record)
    return records


def claude_agent(**options):
    """A tool loop that marks only its system prompt, so that its history is never cached."""
    return billed_log("claude-sonnet-4-5", "tools", marks="system", **options)
