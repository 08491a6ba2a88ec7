"""What Anthropic's Messages API refuses in a request, signatures aside."""

from dataclasses import dataclass

from anthropic.types.beta import BetaContentBlockParam, BetaMessageParam
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

from tests.protocols.stand_in.base import check_fields, fields_by, require

REQUEST_FIELDS = set(MessageCreateParamsStreaming.__annotations__) - {"betas"}
MESSAGE_FIELDS = fields_by("role", BetaMessageParam)
BLOCK_FIELDS = fields_by("type", BetaContentBlockParam)
THINKING = ("thinking", "redacted_thinking")
EXTRA = "{}: Extra inputs are not permitted"


@dataclass
class Turn:
    """Neighbouring messages of one role, which the API merges."""

    role: str
    blocks: list
    where: str

    def ids(self, kind, field="id"):
        return [block[field] for block in self.blocks if block["type"] == kind]


def blocks_of(content):
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content or []


def is_compaction(block):
    """One with no content has failed, and replaces nothing."""
    return block["type"] == "compaction" and block.get("content") is not None


def is_server_result(block):
    return block["type"].endswith("_tool_result")


def live_turns(messages):
    """Gives what the model reads: the turns from the last compaction block on."""
    turns = []
    for index, message in enumerate(messages):
        if not turns or turns[-1].role != message["role"]:
            turns.append(Turn(message["role"], [], f"messages.{index}"))
        for block in blocks_of(message.get("content")):
            if is_compaction(block):
                turns = [Turn(message["role"], [], f"messages.{index}")]
            turns[-1].blocks.append(block)
    return turns


def check_shape(body):
    check_fields(body, REQUEST_FIELDS, EXTRA)
    require(body.get("model"), "model: Field required")
    require(body.get("messages"), "messages: at least one message is required")
    if isinstance(body.get("system"), list):
        for block in body["system"]:
            require(block.get("type") == "text", "system: Input should be 'text'")
            _check_block(block, "system")
    for index, message in enumerate(body["messages"]):
        where = f"messages.{index}"
        role = message.get("role")
        require(role in MESSAGE_FIELDS, f"{where}: Unexpected role {role!r}")
        check_fields(message, MESSAGE_FIELDS[role], f"{where}.{EXTRA}")
        require(
            message.get("content") or message.get("output_config"),
            f"{where}: all messages must have non-empty content",
        )
        for block in blocks_of(message.get("content")):
            _check_block(block, where)
            if block["type"] in ("tool_use", "server_tool_use", *THINKING):
                require(role == "assistant", f"{where}: `{block['type']}` is the assistant's")
            if block["type"] in ("tool_result", "image"):
                require(role == "user", f"{where}: `{block['type']}` is the user's")


def _check_block(block, where):
    kind = block.get("type")
    require(kind in BLOCK_FIELDS, f"{where}: Input tag {kind!r} does not match any expected tag")
    check_fields(block, BLOCK_FIELDS[kind], f"{where}.{kind}.{EXTRA}")
    if kind == "text":
        require(block["text"].strip(), f"{where}: text content blocks must be non-empty")
    if kind == "compaction":
        require(block.get("content") != "", f"{where}: compaction content must be non-empty")
    if kind == "tool_result" and isinstance(block.get("content"), list):
        for inner in block["content"]:
            if inner.get("type") != "tool_reference":
                _check_block(inner, where)


def check_order(turns, tools):
    first = turns[0]
    require(
        first.role == "user" or any(map(is_compaction, first.blocks)),
        'messages: first message must use the "user" role',
    )
    calls = [call for turn in turns for call in turn.ids("tool_use")]
    require(len(calls) == len(set(calls)), "messages: `tool_use` ids must be unique")
    for before, turn, after in zip([None, *turns], turns, [*turns[1:], None], strict=False):
        if turn.role == "system":
            _check_system_turn(before, turn, after)
        elif turn.role == "user":
            _check_results(before, turn)
        else:
            _check_reply(turn, after)
    _check_server_tools(turns, tools)


def _check_system_turn(before, turn, after):
    if not turn.blocks:  # It only sets `output_config`.
        return
    require(
        before.role == "user" or is_server_result(before.blocks[-1]),
        f"{turn.where}: role 'system' must follow a 'user' message",
    )
    require(
        after is None or after.role == "assistant",
        f"{turn.where}: role 'system' must precede an 'assistant' message or end the array",
    )


def _check_results(before, turn):
    results = turn.ids("tool_result", "tool_use_id")
    calls = before.ids("tool_use") if before else []
    require(
        set(results) <= set(calls),
        f"{turn.where}: unexpected `tool_use_id` found in `tool_result` blocks",
    )
    require(len(results) == len(set(results)), f"{turn.where}: each call must have a single result")
    require(
        all(block["type"] == "tool_result" for block in turn.blocks[: len(results)]),
        f"{turn.where}: `tool_result` blocks must come first",
    )


def _check_reply(turn, after):
    results = after.ids("tool_result", "tool_use_id") if after else []
    require(
        set(turn.ids("tool_use")) <= set(results),
        f"{turn.where}: `tool_use` ids were found without `tool_result` blocks immediately after",
    )
    last = turn.blocks[-1]
    require(last["type"] not in THINKING, f"{turn.where}: the final block cannot be `thinking`")
    if after is None:  # Only a paused turn may be continued.
        require(
            last["type"] in ("server_tool_use", "compaction") or is_server_result(last),
            "This model does not support prefill. The conversation must end with a user message.",
        )


def _check_server_tools(turns, tools):
    for turn, waiting in _waiting_after_each(turns):
        if waiting and turn.role == "user":
            require(
                all(block["type"] == "tool_result" for block in turn.blocks),
                f"{turn.where}: a `server_tool_use` was found without its result block",
            )
    names = {tool.get("name") for tool in tools}
    for name in waiting_server_calls(turns).values():
        require(name in names, f"tools: `{name}` has a call under way, and must stay")


def waiting_server_calls(turns):
    """Gives the server tools' calls that have no result yet, as names by id."""
    return list(_waiting_after_each(turns))[-1][1]


def _waiting_after_each(turns):
    waiting = {}
    for turn in turns:
        for block in turn.blocks:
            if block["type"] in ("server_tool_use", "mcp_tool_use"):
                waiting[block["id"]] = block["name"]
            elif is_server_result(block):
                name = waiting.pop(block["tool_use_id"], None)
                require(name, f"{turn.where}: unexpected `tool_use_id` in `{block['type']}`")
        yield turn, dict(waiting)


def check_marks(body):
    """Gives the lifetimes of the request's cache marks, in the prompt's order."""
    blocks = [*body.get("tools", []), *blocks_of(body.get("system"))]
    for message in body["messages"]:
        for block in blocks_of(message.get("content")):
            if block["type"] == "tool_result" and isinstance(block.get("content"), list):
                blocks += block["content"]
            blocks.append(block)
    marked = [block for block in blocks if block.get("cache_control")]
    require(
        not any(block.get("defer_loading") for block in marked),
        "tools: a tool with defer_loading cannot have cache_control",
    )
    lifetimes = [_lifetime(block) for block in marked]
    if body.get("cache_control"):
        require(
            not blocks[-1].get("cache_control") or lifetimes[-1] == _lifetime(body),
            "cache_control: the top-level ttl differs from the last block's",
        )
        lifetimes.append(_lifetime(body))
    require(
        len(lifetimes) <= 4,
        f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}.",
    )
    require(
        lifetimes == sorted(lifetimes),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
    )
    return lifetimes


def _lifetime(marked):
    mark = marked["cache_control"]
    require(mark.get("type") == "ephemeral", "cache_control.type: Input should be 'ephemeral'")
    lifetime = mark.get("ttl", "5m")
    require(lifetime in ("5m", "1h"), "cache_control.ttl: Input should be '5m' or '1h'")
    return lifetime
