"""Does the forecast hold for a coding agent's own log, which lacks its system prompt and tools?

    python benchmarks/forecast_agents.py FOLDER

The folder's sessions go to forecast.py's stand-in provider with their logged messages and pauses,
behind a system prompt of the size that the log leaves out. What the stand-in bills is written in
the agent's own format, without that prompt, and `ctxdash replay` forecasts each policy from it.
The same calls then go through the gateway under each policy. Figures are percentages of full
history's bill. Exits with 1 if a forecast is off by more than 5 points.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from agent_sessions import Message, Run, read_sessions

from tests.forecast.gateway import new_project, replay, run_command
from tests.forecast.harness import START, standing_in
from tests.forecast.results import HEADING, Result, forecast_of, summary
from tests.forecast.scratch import set_up_django
from tests.forecast.traffic import Call

POLICIES = {
    "full, auto": "--strategy full --cache auto",
    "full, 1h": "--strategy full --cache 1h",
    "window (2)": "--strategy window --max-turns 2",
    "layered (1, 4)": "--strategy layered --max-turns 1 --summary-at 4",
    "layered, 60,000": "--strategy layered --max-input-tokens 60000",
    "budget, 60,000": "--strategy budget --max-input-tokens 60000",
    "agent (2, 10)": "--strategy agent --keep-steps 2 --working-set-steps 10 --pin-max-tokens 500",
    "agent (4, 32)": "--strategy agent --keep-steps 4 --working-set-steps 32",
}

Line = dict[str, Any]
Billed = list[tuple[Call, dict[str, Any]]]  # One session's calls, each with the stand-in's usage.


def calls_of(run: Run) -> list[Call]:
    calls = []
    history: list[Message] = []
    started = None
    for message in run["messages"]:
        sent = {
            name: message[name]
            for name in ("role", "content", "tool_calls", "tool_call_id")
            if name in message
        }
        if message["role"] == "assistant":
            moment = datetime.fromisoformat(message["timestamp"]).timestamp()
            started = started or moment
            calls.append(Call(run["id"], moment - started, list(history), [], sent))
        history.append(sent)
    return calls


def new_messages(call: Call) -> list[Message]:
    """Gives what follows the last reply, or else the system prompt."""
    last = max(at for at, m in enumerate(call.messages) if m["role"] in ("system", "assistant"))
    return call.messages[last + 1 :]


def time_of(call: Call) -> str:
    return datetime.fromtimestamp(START.timestamp() + call.at, UTC).isoformat()


def claude_code_log(billed: Billed, model: str) -> Iterator[Line]:
    parent = None
    for number, (call, usage) in enumerate(billed):
        read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        counts = {
            "input_tokens": usage["prompt_tokens"] - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": usage["completion_tokens"],
        }
        reply = {"id": f"msg_{call.conversation}_{number}", "model": model, "usage": counts}
        messages = [*map(as_anthropic, new_messages(call)), as_anthropic(call.reply) | reply]
        for at, message in enumerate(messages):
            line = {"type": message["role"], "message": message, "timestamp": time_of(call)}
            uuid = f"{call.conversation}-{number}-{at}"
            yield line | {"sessionId": call.conversation, "uuid": uuid, "parentUuid": parent}
            parent = uuid


def as_anthropic(message: Message) -> Message:
    if message["role"] == "tool":
        result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    blocks = [{"type": "text", "text": message["content"]}] if message["content"] else []
    for call in message.get("tool_calls", []):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return {"role": message["role"], "content": blocks}


def codex_log(billed: Billed, model: str) -> Iterator[Line]:
    first = billed[0][0]
    opening = {"session_meta": {"id": first.conversation}, "turn_context": {"model": model}}
    for kind, payload in opening.items():
        yield {"timestamp": time_of(first), "type": kind, "payload": payload}
    total: dict[str, int] = {}
    for call, usage in billed:
        for message in [*new_messages(call), call.reply]:
            for item in as_responses_items(message):
                yield {"timestamp": time_of(call), "type": "response_item", "payload": item}
        last = {
            "input_tokens": usage["prompt_tokens"],
            "cached_input_tokens": usage["prompt_tokens_details"]["cached_tokens"],
            "output_tokens": usage["completion_tokens"],
            "total_tokens": usage["total_tokens"],
        }
        total = {name: total.get(name, 0) + count for name, count in last.items()}
        info = {"total_token_usage": total, "last_token_usage": last}
        event = {"type": "token_count", "info": info}
        yield {"timestamp": time_of(call), "type": "event_msg", "payload": event}


def as_responses_items(message: Message) -> Iterator[dict[str, Any]]:
    text = message["content"]
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
    elif text:
        part = {"type": "input_text" if message["role"] == "user" else "output_text", "text": text}
        yield {"type": "message", "role": message["role"], "content": [part]}
    for call in message.get("tool_calls", []):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


class Agent(NamedTuple):
    model: str  # The stand-in's that caches as the agent's logged models do.
    marks: str
    write_log: Callable[[Billed, str], Iterator[Line]]

    def body(self, call: Call) -> dict[str, Any]:
        return call.body(self.model, self.marks, "cache_control")


AGENTS = {
    "claude-code": Agent("claude-sonnet-4-5", "system+last", claude_code_log),
    "codex": Agent("gpt-4o", "none", codex_log),
}


def compare(agent: Agent, sessions: list[list[Call]], folder: Path) -> Iterator[Result]:
    with standing_in() as (gateway, provider):

        def play(send: Callable[..., Any], *first: Any) -> list[Billed]:
            provider.reset()
            return [[(call, answer(call, send, *first)) for call in calls] for calls in sessions]

        def answer(call: Call, send: Callable[..., Any], *first: Any) -> dict[str, Any]:
            provider.now = START.timestamp() + call.at
            provider.reply = call.reply
            return dict(send(*first, call.conversation, agent.body(call))["usage"])

        for number, billed in enumerate(play(lambda _name, body: provider.complete(body))):
            lines = map(json.dumps, agent.write_log(billed, agent.model))
            (folder / f"{number}.jsonl").write_text("\n".join(lines) + "\n")
        full_bill = provider.bill
        log = new_project(["--strategy", "full"])
        run_command("import", *map(str, folder.iterdir()), "--project", log.name)
        for name, flags in POLICIES.items():
            report = replay(log, flags.split())
            if abs(report["before"]["cost_usd"] / full_bill - 1) > 0.001:
                sys.exit(f"ctxdash logged ${report['before']['cost_usd']} of ${full_bill}")
            play(gateway.send, new_project(flags.split()))
            result = Result(name, forecast_of(report), 100 * provider.bill / full_bill)
            print(f"{result}  {range_of(report)}", flush=True)
            yield result


def range_of(report: dict[str, Any]) -> str:
    """Writes the range that the report gives its forecast; empty if it gives none."""
    if not report["cost_range"]:
        return ""
    low, high = (report["cost_range"][end] for end in ("low_usd", "high_usd"))
    before = report["before"]["cost_usd"]
    return f"(range {low / before:.1%} to {high / before:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    runs = read_sessions(parser.parse_args().folder)
    set_up_django()
    results = []
    for name, agent in AGENTS.items():
        sessions = [calls_of(run) for run in runs if run["agent"] == name]
        if not sessions:
            continue
        print(f"{name}: {len(sessions)} sessions, {sum(map(len, sessions))} calls\n{HEADING}")
        with tempfile.TemporaryDirectory() as folder:
            results += compare(agent, sessions, Path(folder))
    print(f"\n{summary(results)}")
    if not all(result.holds for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
