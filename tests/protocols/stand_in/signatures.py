"""Claude's preserved thinking: a block is valid only behind the prompt that produced it."""

from dataclasses import dataclass

from tests.protocols.stand_in.base import Refused, digest, new_id, require, unmarked
from tests.protocols.stand_in.message_rules import THINKING, blocks_of, is_compaction

DROP_BETA = "thinking-binding-controls-2026-08-01"
UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


@dataclass(frozen=True)
class Binding:
    block: dict
    prefix: str  # The system prompt, the tools, and all before it but thinking.
    previous: str | None  # The signature of the thinking block before it, as that was sent.


def signature_of(block):
    return block.get("signature") or block.get("data")


class Prefix:
    """Follows a prompt block by block. Marks, and a string for a text block, change nothing."""

    def __init__(self, body):
        self._start = digest(unmarked([blocks_of(body.get("system")), body.get("tools") or []]))
        self.digest = self._start
        self.previous = None

    def add(self, role, block):
        if block["type"] in THINKING:
            self.previous = signature_of(block)
            return
        if is_compaction(block):
            self.digest = self._start
            self.previous = None
        self.digest = digest([self.digest, role, unmarked(block)])


class Signatures:
    def __init__(self):
        self._bindings = {}
        self._thinking_of_call = {}

    def sign(self, prefix, content):
        """Signs a reply's thinking blocks in place."""
        signed = []
        for block in content:
            if block["type"] in THINKING:
                signature = new_id("sig")
                block["signature" if block["type"] == "thinking" else "data"] = signature
                self._bindings[signature] = Binding(dict(block), prefix.digest, prefix.previous)
                signed.append(signature)
            elif block["type"] in ("tool_use", "server_tool_use"):
                self._thinking_of_call[block["id"]] = list(signed)
            prefix.add("assistant", block)

    def check(self, body, headers, turns):
        """Gives the prefix that a reply would have.

        Blocks may be left out from the start or the end. A gap shows as a block behind the wrong
        neighbour, and so does a block that was left out once and has been put back.
        """
        self._check_tool_loop(turns)
        drops = _drops_unbound_blocks(body, headers)
        prefix = Prefix(body)
        for turn in turns:
            for block in turn.blocks:
                if block["type"] in THINKING and not self._is_bound(block, prefix, turn.where):
                    if drops:
                        continue
                    raise Refused(f"{turn.where}: {UNBOUND}")
                prefix.add(turn.role, block)
        return prefix

    def _is_bound(self, block, prefix, where):
        binding = self._bindings.get(signature_of(block))
        require(binding, f"{where}: Invalid `signature` in `thinking` block")
        require(binding.block == block, f"{where}: `thinking` blocks cannot be modified")
        return binding.prefix == prefix.digest and prefix.previous in (None, binding.previous)

    def _check_tool_loop(self, turns):
        """A user's message that holds results continues the turn, whose thinking must return."""
        for turn in reversed(turns):
            if turn.role == "user" and not turn.ids("tool_result", "tool_use_id"):
                return
            sent = {signature_of(block) for block in turn.blocks if block["type"] in THINKING}
            for call in turn.ids("tool_use") + turn.ids("server_tool_use"):
                require(
                    sent.issuperset(self._thinking_of_call.get(call, [])),
                    f"{turn.where}: a tool loop's `thinking` blocks must be passed back",
                )


def _drops_unbound_blocks(body, headers):
    binding = (body.get("thinking") or {}).get("block_binding")
    if binding is None:
        return False
    require(
        DROP_BETA in headers.get("anthropic-beta", ""),
        "thinking.block_binding: Extra inputs are not permitted",
    )
    return binding.get("prefix_mismatch_behavior") == "drop_block"
