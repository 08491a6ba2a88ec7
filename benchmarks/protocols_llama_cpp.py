"""Do all three APIs work through the gateway against a real server?

    llama-server -m MODEL.gguf --host 127.0.0.1 --port 8080 -c 2048 -np 1 --jinja
    python benchmarks/protocols_llama_cpp.py --url http://127.0.0.1:8080/v1

The vendors' clients each hold one short conversation, plain and then streamed: two turns of small
talk, and a question for which the model is offered a tool. The policy is `window` with one turn.
Exits with 1 unless every call is answered, the tool is called, the third turn is cut, and the calls
are logged in one conversation with the tokens that the client was told.
"""

import argparse
import json
import os
import socket
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anthropic
import openai
import uvicorn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.forecast.scratch import set_up_django

LINES = ["Say hello.", "Say thank you.", "What is the weather in Paris?"]
TOOL = {"name": "get_weather", "description": "Gives a city's weather."}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = json.dumps({"sky": "clear"})
MODEL = "local"
REPLY_TOKENS = 40


@dataclass
class Answer:
    tokens: tuple[int, int, int]  # Whole input, of which cached, and output.
    called_tool: bool


def ask_messages(url: str, key: str, history: list[Any], streams: bool) -> Answer:
    """Adds the reply to the history, with the results of its calls. So do the next two."""
    client = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)
    request = {"model": MODEL, "max_tokens": REPLY_TOKENS, "messages": history}
    request["tools"] = [TOOL | {"input_schema": SCHEMA}]
    if streams:
        with client.messages.stream(**request) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(**request)
    history.append({"role": "assistant", "content": message.content})
    calls = [block.id for block in message.content if block.type == "tool_use"]
    if calls:
        results = [{"type": "tool_result", "tool_use_id": id, "content": WEATHER} for id in calls]
        history.append({"role": "user", "content": results})
    usage = message.usage
    cached = usage.cache_read_input_tokens or 0
    return Answer((usage.input_tokens + cached, cached, usage.output_tokens), bool(calls))


def ask_responses(url: str, key: str, history: list[Any], streams: bool) -> Answer:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)
    response = client.responses.create(
        model=MODEL,
        input=history,
        tools=[TOOL | {"type": "function", "parameters": SCHEMA}],
        max_output_tokens=REPLY_TOKENS,
        stream=streams,
    )
    if streams:
        response = list(response)[-1].response
    history.extend(response.output)
    calls = [item.call_id for item in response.output if item.type == "function_call"]
    for call in calls:
        history.append({"type": "function_call_output", "call_id": call, "output": WEATHER})
    usage = response.usage
    cached = usage.input_tokens_details.cached_tokens
    return Answer((usage.input_tokens, cached, usage.output_tokens), bool(calls))


def ask_chat(url: str, key: str, history: list[Any], streams: bool) -> Answer:
    completions = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0).chat.completions
    request = {"model": MODEL, "max_tokens": REPLY_TOKENS, "messages": history}
    request["tools"] = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    if streams:
        with completions.stream(**request, stream_options={"include_usage": True}) as stream:
            completion = stream.until_done().current_completion_snapshot
    else:
        completion = completions.create(**request)
    message = completion.choices[0].message
    history.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or []:
        history.append({"role": "tool", "tool_call_id": call.id, "content": WEATHER})
    usage = completion.usage
    cached = usage.prompt_tokens_details.cached_tokens
    return Answer((usage.prompt_tokens, cached, usage.completion_tokens), bool(message.tool_calls))


def converse(url: str, ask: Any, streams: bool) -> bool:
    from ctxdash.gateway.log_queue import log_queue
    from ctxdash.services.policies import activate
    from ctxdash.services.projects import ensure_project, issue_key
    from ctxdash.store.models import ApiKey, Call
    from ctxdash.trim import Policy

    name = f"{ask.__name__.removeprefix('ask_')}-{'streamed' if streams else 'plain'}"
    project = ensure_project(name)
    activate(project, Policy("window", max_turns=1), 100, "benchmark")
    key = issue_key(ApiKey(project=project))
    history: list[Any] = []
    answers = []
    for line in LINES:
        history.append({"role": "user", "content": line})
        answers.append(ask(url, key, history, streams))
        if answers[-1].called_tool:
            answers.append(ask(url, key, history, streams))
    log_queue.flush()
    calls = list(Call.objects.filter(project=project).order_by("pk"))
    logged = [(call.input_tokens, call.cache_read_tokens, call.output_tokens) for call in calls]
    checks = {
        "tool called": any(answer.called_tool for answer in answers),
        "cut": calls[-1].tokens_after < calls[-1].tokens_before,
        "usage right": logged == [answer.tokens for answer in answers],
        "one conversation": project.conversations.count() == 1,
    }
    print(f"{name}: {checks}; input, cached and output: {logged}", flush=True)
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", required=True, help="llama.cpp's address, ending in /v1")
    arguments = parser.parse_args()
    set_up_django()
    os.environ["CTXDASH_UPSTREAM_URL"] = arguments.url
    from ctxdash.asgi import application

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, ws="none"))
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    asks = (ask_messages, ask_responses, ask_chat)
    passed = [converse(url, ask, streams) for ask in asks for streams in (False, True)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
