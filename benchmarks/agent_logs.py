"""Reads agents' transcripts, and rewrites commands in fenced blocks as tool calls."""

import json
import re
from pathlib import Path

from agent_sessions import Message, Run, read_sessions

_COMMAND = re.compile(r"```bash[ \t]*\n(.*?)\n```", re.DOTALL)


def read_logs(paths: list[str]) -> dict[str, list[Run]]:
    """Gives each file's runs by a name. A file without tool calls is given in both shapes."""
    logs = {}
    for path in map(Path, paths):
        if path.is_dir():  # Of a coding agent's own logs.
            logs[path.stem] = read_sessions(path)
            continue
        runs = [json.loads(line) for line in path.read_bytes().splitlines()]
        logs[path.stem] = runs
        if not any(message.get("tool_calls") for run in runs for message in run["messages"]):
            logs[f"{path.stem} as tool calls"] = [_as_tool_calls(run) for run in runs]
    return logs


def _as_tool_calls(run: Run) -> Run:
    """Makes each reply's last command a call of `bash`, and the next message its result."""
    messages = []
    open_call = None
    for number, message in enumerate(run["messages"]):
        if open_call:
            message = {"role": "tool", "tool_call_id": open_call, "content": message["content"]}
            open_call = None
        elif message["role"] == "assistant" and (
            commands := list(_COMMAND.finditer(message["content"]))
        ):
            open_call = f"call_{number}"
            message = _with_call(message, commands[-1], open_call)
        messages.append(message)
    return run | {"messages": messages}


def _with_call(reply: Message, command: re.Match[str], call_id: str) -> Message:
    text = reply["content"][: command.start()] + reply["content"][command.end() :]
    function = {"name": "bash", "arguments": json.dumps({"command": command[1]})}
    call = {"id": call_id, "type": "function", "function": function}
    return reply | {"content": text.strip(), "tool_calls": [call]}
