"""Logs of traffic that a stand-in provider billed, with its cache."""

from datetime import timedelta

from tests.builders import assistant, system, user
from tests.forecast import traffic
from tests.forecast.harness import START
from tests.forecast.stand_in.models import MODELS
from tests.forecast.stand_in.provider import Provider
from tests.trim.agent.test_agent import as_tool_calls, listing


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


def source_file(name, lines=12):
    return [f"{name}_total = add({name}_total, row[{n}])" for n in range(lines)]


def coding_run(name="run", steps=40, reach=10, shape=as_tool_calls):
    """An agent that lists folders, and at every fourth step edits a file it read `reach` steps before."""
    messages = [system(), user("Make the invoice totals right.")]
    for step in range(steps):
        command, output = listing(step)
        if step % 4 == 0:
            numbered = enumerate(source_file(f"part{step}"), 1)
            command = f"cat part{step}.py"
            output = "\n".join(f"{number:4} {line}" for number, line in numbered)
        elif step >= reach and (step - reach) % 4 == 0:
            quoted = source_file(f"part{step - reach}")[:5]
            command, output = "\n".join(["patch <<END", *quoted, "END"]), "patched"
        messages += shape(step, command, output)
    return {"id": name, "model": "gpt-4o", "messages": [*messages, assistant("Done.")]}
