"""Seeded traffic: conversations that share a system prompt, interleaved in time, with pauses."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass

from tests.forecast import prose

# Where the app itself puts cache marks.
MARKS = ("none", "system", "top-level", "system+last")
_LENGTHS = (1, 0.65, 0.35)  # Of successive conversations, as shares of the longest.
_MARK_VALUES = {
    "cache_control": {"type": "ephemeral"},
    "prompt_cache_breakpoint": {"mode": "explicit"},
}


@dataclass(frozen=True)
class Call:
    conversation: str
    at: float  # Seconds from the start of the traffic.
    messages: list[dict]
    tools: list[dict]
    reply: dict

    def body(self, model, marks="none", mark_field=None):
        """The request as the app sends it. `mark_field` is the vendor's name for a mark."""
        body = {"model": model, "messages": list(self.messages)}
        if self.tools:
            body["tools"] = self.tools
        if marks == "top-level":
            body[mark_field] = _MARK_VALUES[mark_field]
        if marks in ("system", "system+last"):
            body["messages"][0] = _marked(self.messages[0], mark_field)
        if marks == "system+last":
            body["messages"][-1] = _marked(self.messages[-1], mark_field)
        return body


def _marked(message, mark_field):
    part = {"type": "text", "text": message["content"], mark_field: _MARK_VALUES[mark_field]}
    return {**message, "content": [part]}


class Conversation:
    """Writes one conversation's calls, a turn at a time."""

    def __init__(self, name, rng, system, tools):
        self.name = name
        self.rng = rng
        self.tools = tools
        self.history = [{"role": "system", "content": system}]
        self.calls = []
        self._references = [prose.reference(rng)]
        self._now = rng.uniform(0, 1200)

    def chat_turn(self):
        topic, question = self._question()
        self.history.append({"role": "user", "content": question})
        self._answer(topic, self.rng.randint(50, 260))

    def rag_turn(self, strips_passages=False):
        topic, question = self._question()
        content = f"{prose.passages(self.rng, topic)}\n\nQuestion: {question}"
        self.history.append({"role": "user", "content": content})
        self._answer(topic, self.rng.randint(40, 160))
        if strips_passages:
            self.history[-2] = {"role": "user", "content": question}

    def stripped_rag_turn(self):
        self.rag_turn(strips_passages=True)

    def tool_turn(self):
        topic, question = self._question()
        self.history.append({"role": "user", "content": question})
        for _ in range(self.rng.choice((0, 1, 1, 2, 3))):
            self._tool_step(topic)
        self._answer(topic, self.rng.randint(30, 120))

    def _tool_step(self, topic):
        rng = self.rng
        # Eleven calls and their results are more blocks than Anthropic looks back over.
        [count] = rng.choices((1, 2, 3, 11), weights=(60, 25, 12, 3))
        calls = [self._tool_call() for _ in range(count)]
        remark = prose.paragraph(rng, 10, topic) if rng.random() < 0.4 else None
        self._call({"role": "assistant", "content": remark, "tool_calls": calls})
        for call in calls:
            result = prose.tool_result(rng, topic)
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        waits_for_approval = rng.random() < 0.04
        self._now += rng.uniform(320, 900) if waits_for_approval else rng.uniform(2, 25)

    def _tool_call(self):
        function = {
            "name": self.rng.choice(self.tools)["function"]["name"],
            "arguments": json.dumps({"reference": self.rng.choice(self._references)}),
        }
        call_id = f"call_{self.rng.getrandbits(48):012x}"
        return {"id": call_id, "type": "function", "function": function}

    def _question(self):
        topic = self.rng.choice(prose.TOPICS)
        if self.calls and self.rng.random() < 0.75:
            return topic, prose.question(self.rng, topic)
        if self.calls:
            self._references.append(prose.reference(self.rng))
        return topic, prose.question(self.rng, topic, about=self._references[-1])

    def _answer(self, topic, words):
        text = prose.paragraph(self.rng, words, topic)
        if self.rng.random() < 0.3:
            text += f" This applies to {self.rng.choice(self._references)}."
        self._call({"role": "assistant", "content": text})
        self._now += _pause(self.rng)

    def _call(self, reply):
        self.calls.append(Call(self.name, self._now, list(self.history), self.tools, reply))
        self.history.append(reply)


def _pause(rng):
    """Seconds that a person takes to write again."""
    kind = rng.random()
    if kind < 0.85:
        return 5 + rng.lognormvariate(3.6, 0.8)
    if kind < 0.97:
        return 300 * 12 ** rng.random()  # From 5 to 60 minutes, more often the short end.
    return rng.uniform(3600, 4 * 3600)


@dataclass(frozen=True)
class Shape:
    turn: Callable[[Conversation], None]
    turns: int  # Of the longest conversations.
    system_words: int
    token_cap: int  # A cap that those pass about halfway through.
    tools: int = 0


SHAPES = {
    "chat": Shape(Conversation.chat_turn, turns=28, system_words=150, token_cap=3000),
    "chat-long-system": Shape(Conversation.chat_turn, turns=28, system_words=3400, token_cap=6500),
    "rag": Shape(Conversation.rag_turn, turns=18, system_words=400, token_cap=5000),
    "rag-stripped": Shape(Conversation.stripped_rag_turn, 18, system_words=1000, token_cap=3000),
    "tools": Shape(Conversation.tool_turn, turns=11, system_words=800, token_cap=7000, tools=6),
}


def generate(shape_name, seed=1, conversations=3):
    """Returns the calls in the order of their times."""
    shape = SHAPES[shape_name]
    rng = random.Random(f"{shape_name} {seed}")
    system = f"You are a freight company's help desk. {prose.paragraph(rng, shape.system_words)}"
    tools = [prose.tool_schema(rng, topic) for topic in prose.TOPICS[: shape.tools]]
    calls = []
    for number in range(conversations):
        conversation = Conversation(f"{shape_name}-{number}", rng, system, tools)
        for _ in range(round(shape.turns * _LENGTHS[number % len(_LENGTHS)])):
            shape.turn(conversation)
        calls += conversation.calls
    return sorted(calls, key=lambda call: call.at)
