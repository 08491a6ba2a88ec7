"""Writes logs as Claude Code and Codex do, a line at a time."""

import json
from datetime import timedelta
from itertools import count

from tests.builders import START

_numbers = count(1)


def text(words):
    return {"type": "text", "text": words}


def tool_use(call_id, name="Read"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {"file": call_id}}


class Log:
    def __init__(self, start=START):
        self.lines = []
        self.clock = start

    def now(self, seconds=5):
        self.clock += timedelta(seconds=seconds)
        return self.clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def dump(self):
        return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in self.lines).encode()

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.dump())
        return path


class ClaudeLog(Log):
    def __init__(self, session="s1", start=START, **fields):
        super().__init__(start)
        self.fields = {"sessionId": session, "cwd": "/home/dev/shop", "isSidechain": False} | fields
        self.last = None

    def add(self, kind, **fields):
        """Adds a line under the last one, or under `parentUuid`, and returns its id."""
        line = {"parentUuid": self.last, **self.fields, "type": kind, "timestamp": self.now()}
        self.lines.append(line | {"uuid": f"{next(_numbers):08}-line"} | fields)
        self.last = self.lines[-1]["uuid"]
        return self.last

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def result(self, call_id, content="done", **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        return self.user([block], **fields)

    def reply(
        self, name, block, output=10, read=1000, usage=None, model="claude-sonnet-4-5", **more
    ):
        counts = {"input_tokens": 0, "cache_read_input_tokens": read, "output_tokens": output}
        message = {"id": f"msg_{name}", "role": "assistant", "model": model, "content": [block]}
        message["usage"] = counts | (usage or {})
        return self.add("assistant", message=message, requestId=f"req_{name}", **more)

    def turn(self, name, **counts):
        self.user(f"question {name}")
        return self.reply(name, text(f"answer {name}"), **counts)

    def compact(self, **details):
        self.add("system", subtype="compact_boundary", parentUuid=None, compactMetadata=details)
        return self.user("This session is being continued", isCompactSummary=True, uuid="summary")


class CodexLog(Log):
    def __init__(self, thread="t1", start=START, **meta):
        super().__init__(start)
        self.total = {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}
        instructions = {"text": "You are Codex."}
        meta = {"id": thread, "cwd": "/home/dev/shop", "base_instructions": instructions} | meta
        self.add("session_meta", meta)

    def add(self, kind, payload, **fields):
        self.lines.append({"timestamp": self.now(), "type": kind, "payload": payload} | fields)

    def item(self, kind, **fields):
        self.add("response_item", {"type": kind, **fields})

    def event(self, kind, **fields):
        self.add("event_msg", {"type": kind, **fields})

    def say(self, role, words):
        kind = "output_text" if role == "assistant" else "input_text"
        self.item("message", role=role, content=[{"type": kind, "text": words}])

    def ask(self, words, **context):
        self.add("turn_context", {"model": "gpt-5.5"} | context)
        self.say("user", words)
        self.event("user_message", message=words)

    def count(self, sent, output=10, cached=0):
        last = {"input_tokens": sent, "cached_input_tokens": cached, "output_tokens": output}
        self.total = {name: self.total[name] + last[name] for name in last}
        self.info = {"total_token_usage": self.total, "last_token_usage": last}
        self.repeat_count()

    def repeat_count(self):
        self.event("token_count", info=self.info)

    def turn(self, name, sent, **context):
        self.ask(f"question {name}", **context)
        self.say("assistant", f"answer {name}")
        self.count(sent)
