"""The three kinds of prompt cache. Each says what a request reads and writes, and remembers it."""

import random
from dataclasses import dataclass

from tests.forecast.stand_in.prompt import Refused, blocks_of

MINUTE = 60
HOUR = 3600


@dataclass
class CacheUse:
    read: int = 0
    written: int = 0  # Of either lifetime.
    written_for_an_hour: int = 0


class Entries:
    """Prefixes that expire when they have been idle for their lifetime."""

    def __init__(self):
        self._lifetimes = {}
        self._expiries = {}

    def holds(self, prefix, now):
        return prefix in self._expiries and now < self._expiries[prefix]

    def renew(self, prefix, now):
        self._expiries[prefix] = now + self._lifetimes[prefix]

    def store(self, prefix, now, lifetime):
        """An entry that is still alive is renewed for the lifetime that was paid for."""
        if not self.holds(prefix, now):
            self._lifetimes[prefix] = lifetime
        self.renew(prefix, now)


class PrefixCache:
    """Serves the longest prefix that it has seen, in whole steps. Writing is free."""

    mark_field = None

    def __init__(self, minimum, step, lifetime, keeps_reply=False, miss_share=0):
        self.minimum = minimum
        self.step = step
        self.lifetime = lifetime
        self.keeps_reply = keeps_reply
        self.miss_share = miss_share
        self._entries = Entries()

    def serve(self, prompt, reply, now):
        tokens = prompt.tokens
        if self.keeps_reply:
            for block in blocks_of(reply):
                tokens += block.tokens
        read = prefix = 0
        for end in range(self.step, len(tokens) + 1, self.step):
            prefix = hash((prefix, *tokens[end - self.step : end]))
            if self.minimum <= end <= prompt.size and self._entries.holds(prefix, now):
                read = end
            if len(tokens) >= self.minimum:
                self._entries.store(prefix, now, self.lifetime)
        # Drawn from the time alone, so that the same calls miss under every policy.
        if random.Random(f"miss at {now}").random() < self.miss_share:
            read = 0
        return CacheUse(read)


class MarkCache:
    """Anthropic's: an entry is written only at a `cache_control`, and found only near one."""

    mark_field = "cache_control"
    MOST_MARKS = 4
    LOOK_BACK = 20  # Blocks, the marked one included.
    LIFETIMES = {"5m": 5 * MINUTE, "1h": HOUR}

    def __init__(self, minimum):
        self.minimum = minimum
        self._entries = Entries()

    def serve(self, prompt, reply, now):
        blocks = prompt.blocks
        marks = {
            at: lifetime
            for at, lifetime in self._lifetimes_by_block(prompt).items()
            if blocks[at].end >= self.minimum
        }
        hits = [
            block
            for at in marks
            for block in blocks[max(0, at + 1 - self.LOOK_BACK) : at + 1]
            if self._entries.holds(block.prefix, now)
        ]
        read = 0
        if hits:
            longest = max(hits, key=lambda block: block.end)
            self._entries.renew(longest.prefix, now)
            read = longest.end
        # The vendor bills three stretches: to the hit, on to the last 1h mark, on to the last mark.
        last_hour_mark = last_mark = read
        for at, lifetime in marks.items():
            self._entries.store(blocks[at].prefix, now, lifetime)
            last_mark = max(last_mark, blocks[at].end)
            if lifetime == HOUR:
                last_hour_mark = max(last_hour_mark, blocks[at].end)
        return CacheUse(read, last_mark - read, last_hour_mark - read)

    def _lifetimes_by_block(self, prompt):
        marks = [
            (at, self._lifetime(mark.value))
            for at, block in enumerate(prompt.blocks)
            for mark in block.marks
        ]
        if "cache_control" in prompt.body:
            marks.append((len(prompt.blocks) - 1, self._lifetime(prompt.body["cache_control"])))
        if len(marks) > self.MOST_MARKS:
            raise Refused(f"{len(marks)} cache marks are more than {self.MOST_MARKS}")
        by_block = dict(marks)
        if any(by_block[at] != lifetime for at, lifetime in marks):
            raise Refused("one block is marked with two lifetimes")
        lifetimes = list(by_block.values())
        if lifetimes != sorted(lifetimes, reverse=True):
            raise Refused("a 1h mark comes after a 5m one")
        return by_block

    def _lifetime(self, control):
        for ttl, lifetime in self.LIFETIMES.items():
            if control == {"type": "ephemeral", "ttl": ttl}:
                return lifetime
        if control == {"type": "ephemeral"}:
            return self.LIFETIMES["5m"]
        raise Refused(f"cache_control can't be {control}")


class BreakpointCache:
    """OpenAI's from GPT-5.6: exact matches at breakpoints, one of which it places itself.

    The 12-hour lifetime is refused, since Chat Completions' options offer only 30 minutes.
    """

    mark_field = "prompt_cache_breakpoint"
    MINIMUM = 1024
    LIFETIME = 30 * MINUTE
    MOST_WRITES = 4
    MOST_MATCHED = 80

    def __init__(self):
        self._entries = Entries()

    def serve(self, prompt, reply, now):
        explicit = self._explicit(prompt)
        implicit = self._implicit(prompt)
        # The implicit breakpoints of earlier calls can still be read, but only the last is written.
        matched = sorted(explicit + implicit, key=lambda block: block.end)[-self.MOST_MATCHED :]
        written = (explicit + implicit[-1:])[-self.MOST_WRITES :]
        hits = [block for block in matched if self._entries.holds(block.prefix, now)]
        read = 0
        if hits:
            self._entries.renew(hits[-1].prefix, now)
            read = hits[-1].end
        last_written = read
        for block in written:
            if block.end >= self.MINIMUM:
                self._entries.store(block.prefix, now, self.LIFETIME)
                last_written = max(last_written, block.end)
        return CacheUse(read, last_written - read)

    def _explicit(self, prompt):
        for block in prompt.blocks:
            for mark in block.marks:
                if not mark.is_on_a_part:
                    raise Refused("prompt_cache_breakpoint goes only on a content part")
                if block.role == "assistant":
                    raise Refused("prompt_cache_breakpoint can't go on the model's own output")
                if mark.value not in ({"mode": "explicit"}, {"mode": "explicit", "ttl": "30m"}):
                    raise Refused(f"prompt_cache_breakpoint can't be {mark.value}")
        return [block for block in prompt.blocks if block.marks]

    def _implicit(self, prompt):
        options = {"mode": "implicit", "ttl": "30m", **prompt.body.get("prompt_cache_options", {})}
        if options == {"mode": "explicit", "ttl": "30m"}:
            return []
        if options != {"mode": "implicit", "ttl": "30m"}:
            raise Refused(f"prompt_cache_options can't be {options}")
        return [b for b in prompt.blocks if b.ends_message and b.role in ("user", "tool")]
