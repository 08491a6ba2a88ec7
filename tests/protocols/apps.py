"""An agent's side of a conversation, in each API. It only appends, as the vendors ask."""

import copy

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PIXEL_URL = f"data:image/png;base64,{PIXEL}"
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOL = {"name": "run", "description": "Runs a command."}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


class App:
    """`habits` says in a line how this one differs from others of its API."""

    history_field = "messages"
    system_field = None
    waits_for_server = False  # A server tool has yet to answer.
    splits_replies = True

    def __init__(self, rng, system, thinks, marks):
        self.rng = rng
        self.system = system
        self.thinks = thinks
        self.marks = rng.choice(self.mark_styles) if marks else None
        self.model = rng.choice(self.models)
        self.history = []
        self.fields = {}  # Any more for each request.

    @property
    def habits(self):
        return f"{self.model}, thinks={self.thinks}, marks={self.marks}"

    def _chance(self, share):
        return self.rng.random() < share


class MessagesApp(App):
    api = "messages"
    route = "/v1/messages"
    system_field = "system"
    output_field = "max_tokens"
    models = ("claude-opus-5-5", "claude-sonnet-5-5")
    mark_styles = (None, None, "tail", "top-level", "four", "hour")

    def request(self):
        messages = copy.deepcopy(self.history)
        body = {"model": self.model, "max_tokens": 500, "system": self.system, "messages": messages}
        search = {"type": "web_search_20250305", "name": "web_search"}
        body["tools"] = [TOOL | {"input_schema": SCHEMA}, search]
        if self.thinks:
            body["thinking"] = {"type": "adaptive"}
        if self.marks == "top-level":
            return body | MARK
        if self.marks:
            mark = HOUR if self.marks == "hour" else MARK
            body["system"] = [{"type": "text", "text": self.system} | mark]
            # Claude Code marks a system message too, if that is the last.
            ours = [message for message in messages if message["role"] != "assistant"]
            for message in ours[:1] + ours[-2:] if self.marks == "four" else ours[-1:]:
                if isinstance(message["content"], str):
                    message["content"] = [{"type": "text", "text": message["content"]}]
                message["content"][-1].update(MARK)
        return body

    def add_words(self, text):
        content = text
        if self._chance(0.3):
            content = [*self._maybe_image(), {"type": "text", "text": text}]
        self.history.append({"role": "user", "content": content})

    def add_system(self, text):
        self.history.append({"role": "system", "content": text})

    def add_reply(self, response):
        """Gives the ids of its calls."""
        blocks = copy.deepcopy(response["content"])
        if blocks[0]["type"] == "compaction" and self._chance(0.3):
            self.history = []
        self.waits_for_server = _has_waiting_search(blocks)
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if len(blocks) > 1 and self._chance(0.2):
            split = self.rng.randrange(1, len(blocks))
            self.history.append({"role": "assistant", "content": blocks[:split]})
            blocks = blocks[split:]
        self.history.append({"role": "assistant", "content": blocks})
        return calls

    def add_results(self, results, words):
        blocks = []
        for call, text in results.items():
            content = text
            if self._chance(0.3):
                content = [{"type": "text", "text": text}, *self._maybe_image()]
            blocks.append({"type": "tool_result", "tool_use_id": call, "content": content})
        self.history.append({"role": "user", "content": blocks})
        if words and self._chance(0.7):
            blocks.append({"type": "text", "text": words})
        elif words:
            self.add_words(words)

    def compaction_in(self, response):
        first = response["content"][0]
        return first["content"] if first["type"] == "compaction" else None

    def _maybe_image(self):
        source = {"type": "base64", "media_type": "image/png", "data": PIXEL}
        return [{"type": "image", "source": source}] if self._chance(0.4) else []


def _has_waiting_search(blocks):
    calls = {block["id"] for block in blocks if block["type"] == "server_tool_use"}
    return bool(calls - {block.get("tool_use_id") for block in blocks})


class ResponsesApp(App):
    api = "responses"
    route = "/v1/responses"
    history_field = "input"
    system_field = "instructions"
    output_field = "max_output_tokens"
    models = ("gpt-5.6", "gpt-5")
    mark_styles = (None, "tail")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.has_instructions = self._chance(0.5)
        if not self.has_instructions:
            self.add_system(self.system)

    def request(self):
        items = copy.deepcopy(self.history)
        body = {"model": self.model, "input": items, "store": False}
        body["tools"] = [TOOL | {"type": "function", "parameters": SCHEMA}, {"type": "web_search"}]
        if self.has_instructions:
            body["instructions"] = self.system
        if self.thinks:
            body["reasoning"] = {"effort": "low"}
        if self.marks and self.model == "gpt-5.6":
            _mark_last_parts(items)
        return body

    def add_words(self, text):
        if self._chance(0.5):
            self.history.append({"role": "user", "content": text})
            return
        parts = [{"type": "input_text", "text": text}, *self._maybe_image()]
        self.history.append({"type": "message", "role": "user", "content": parts})

    def add_system(self, text):
        self.history.append({"role": "developer", "content": text})

    def add_reply(self, response):
        items = copy.deepcopy(response["output"])
        if items[0]["type"] == "compaction" and self._chance(0.3):
            self.history = []
        self.history += items
        return [item["call_id"] for item in items if item["type"] == "function_call"]

    def add_results(self, results, words):
        for call, text in results.items():
            output = text
            if self._chance(0.3):
                output = [{"type": "input_text", "text": text}, *self._maybe_image()]
            self.history.append({"type": "function_call_output", "call_id": call, "output": output})
        if words:
            self.add_words(words)

    def compaction_in(self, response):
        first = response["output"][0]
        return first["encrypted_content"] if first["type"] == "compaction" else None

    def _maybe_image(self):
        image = {"type": "input_image", "image_url": PIXEL_URL, "detail": "auto"}
        return [image] if self._chance(0.3) else []


class ChatApp(App):
    api = "chat"
    route = "/v1/chat/completions"
    output_field = "max_tokens"
    models = ("gpt-4o", "gpt-5.6", "deepseek-v4-pro")
    mark_styles = (None, "tail")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.splits_replies = self._chance(0.4)  # Only some servers take that.
        self.add_system(self.system)

    def request(self):
        messages = copy.deepcopy(self.history)
        tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
        if self.marks and self.model == "gpt-5.6":
            _mark_last_parts(messages)
        return {"model": self.model, "messages": messages, "tools": tools}

    def add_words(self, text):
        content = text
        if self._chance(0.4):
            content = [{"type": "text", "text": text}]
            if self._chance(0.4):
                content.append({"type": "image_url", "image_url": {"url": PIXEL_URL}})
        self.history.append({"role": "user", "content": content})

    def add_system(self, text):
        self.history.append({"role": "system", "content": text})

    def add_reply(self, response):
        message = copy.deepcopy(response["choices"][0]["message"])
        calls = message.get("tool_calls", [])
        if len(calls) > 1 and self.splits_replies:
            self.history.append(message | {"tool_calls": calls[:1]})
            message |= {"content": None, "tool_calls": calls[1:]}
        self.history.append(message)
        return [call["id"] for call in calls]

    def add_results(self, results, words):
        for call, text in results.items():
            self.history.append({"role": "tool", "tool_call_id": call, "content": text})
        if words:
            self.add_words(words)

    def compaction_in(self, response):
        return None


def _mark_last_parts(messages):
    users = [message for message in messages if message.get("role") == "user"]
    with_parts = [message for message in users if isinstance(message["content"], list)]
    if with_parts:
        with_parts[-1]["content"][-1].update(BREAKPOINT)


APPS = {app.api: app for app in (MessagesApp, ResponsesApp, ChatApp)}
