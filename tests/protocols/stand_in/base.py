"""What the three stand-ins share: scripted replies, a count of tokens, and the SDKs' fields."""

import hashlib
import json
import random
import re
from dataclasses import dataclass, field
from typing import get_args

from typing_extensions import is_typeddict

MARKS = ("cache_control", "prompt_cache_breakpoint")
# Fields that hold no words for the model to read.
UNREAD = {"type", "role", "id", "call_id", "tool_use_id", "tool_call_id", "status", "signature"}
UNREAD |= {"encrypted_content", "data", "url", "image_url", *MARKS}

random_ids = random.Random()  # Ids take tokens, so a test that must repeat itself seeds this.


class Refused(Exception):
    """The real API would answer with this error."""

    def __init__(self, message, code=None, status=400):
        super().__init__(message)
        self.code = code
        self.status = status


def require(condition, message, code=None):
    if not condition:
        raise Refused(message, code)


@dataclass
class Reply:
    """What the model is to say next, in no API's form."""

    text: str = "Done."
    calls: list = field(default_factory=list)  # Each a tool's name and its arguments.
    thought: str | None = "Let me think."  # Sent only if the request has thinking on.
    redacts: bool = False  # Messages: a redacted block follows the thinking.
    compaction: str | None = None  # The server summarises the history first, as this.
    searches: bool = False  # A server tool runs.
    pauses: bool = False  # Messages: a server tool is called, and has no result yet.


@dataclass
class Exchange:
    body: dict
    headers: dict
    response: dict | None = None
    refusal: Refused | None = None


class StandIn:
    def __init__(self, window=1_000_000, takes_marks=True):
        self.window = window
        self.takes_marks = takes_marks
        self.script = []  # Used up first; then `model` is asked.
        self.model = lambda body: Reply()
        self.exchanges = []
        self._prompts = set()

    def answer(self, body, headers=None):
        """Checks the request and gives the whole response. A refusal uses up no reply."""
        exchange = Exchange(body, {name.lower(): text for name, text in (headers or {}).items()})
        self.exchanges.append(exchange)
        try:
            checked = self.check(body, exchange.headers)
        except Refused as refusal:
            exchange.refusal = refusal
            raise
        reply = self.script.pop(0) if self.script else self.model(body)
        exchange.response = self._respond(body, checked, reply)
        return exchange.response

    def _read_cache(self, parts):
        """Gives the tokens of the longest earlier prompt that this one starts with."""
        prefix = ""
        tokens = 0
        cached = 0
        for part in parts:
            prefix = digest([prefix, as_read(unmarked(part))])
            tokens += count_tokens(part)
            if prefix in self._prompts:
                cached = tokens
        self._prompts.add(prefix)
        return cached


def count_tokens(value):
    """Counts a word as a token. No real count is lower, so an overflow here is a real one."""
    if isinstance(value, str):
        return len(value.split())
    if isinstance(value, dict):
        return sum(count_tokens(inner) for name, inner in value.items() if name not in UNREAD)
    if isinstance(value, list):
        return sum(map(count_tokens, value))
    return 0


def unmarked(value):
    if isinstance(value, dict):
        return {name: unmarked(inner) for name, inner in value.items() if name not in MARKS}
    if isinstance(value, list):
        return [unmarked(inner) for inner in value]
    return value


def as_read(value):
    """A string is documented as short for one part of text, so the two share a cache entry."""
    if isinstance(value, dict):
        return {name: as_read(inner) for name, inner in value.items()}
    if not isinstance(value, list):
        return value
    if len(value) == 1 and isinstance(value[0], dict) and value[0].keys() == {"type", "text"}:
        return value[0]["text"]
    return [as_read(inner) for inner in value]


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def new_id(prefix):
    return f"{prefix}_{random_ids.randbytes(12).hex()}"


def pieces(text):
    """Splits a text as a stream would."""
    return [text[start : start + 40] for start in range(0, len(text), 40)]


def named_event(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def fields_by(tag, union):
    """Maps each value of `tag`, in a union of an SDK's request types, to the fields allowed."""
    fields = {}
    for member in get_args(union):
        if is_typeddict(member):
            values = re.search(r"Literal\[(.*?)\]", str(member.__annotations__[tag]))[1]
            found = dict.fromkeys(re.findall(r"[\w.]+", values), member.__annotations__)
        else:
            found = fields_by(tag, member)
        for value, names in found.items():
            fields.setdefault(value, set()).update(names)
    return fields


def check_fields(value, known, wording):
    for name in value:
        require(name in known, wording.format(name), "unknown_parameter")


def takes_breakpoints(model):
    """Says whether it is GPT-5.6 or later."""
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", model)
    return bool(version) and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def openai_error(refusal):
    error = {"message": str(refusal), "type": "invalid_request_error", "code": refusal.code}
    return {"error": error | {"param": None}}
