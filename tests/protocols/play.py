"""Plays one random agent's conversation, call by call, and judges what reaches the provider.

A `path` carries each request to the stand-in: straight, through the library, or through the
gateway. The model's replies come from the stand-in, so their signatures are bound to what the path
really sent.
"""

import json
import os
import random
from dataclasses import dataclass, replace

from tests.protocols.apps import APPS
from tests.protocols.stand_in import Chat, Messages, Reply, Responses
from tests.protocols.stand_in.base import random_ids

WORDS = ("invoice", "total", "retry", "the", "parser", "fails", "when", "empty", "order", "of")


class Failed(Exception):
    """The app's call failed, or the provider wasn't sent what it must be."""


def seeds(count):
    """CTXDASH_TEST_SEEDS=200 plays seeds 0 to 199 instead, and 17:18 only seed 17."""
    chosen = os.environ.get("CTXDASH_TEST_SEEDS", str(count))
    return range(*map(int, chosen.split(":")))


@dataclass(frozen=True)
class Said:
    """Texts of the history since its last compaction, which is all that the model would read."""

    words: tuple = ()  # The user's.
    system: tuple = ()
    results: tuple = ()
    last_results: tuple = ()
    compaction: str | None = None


@dataclass(frozen=True)
class Checkpoint:
    call: int
    history: list
    said: Said


class Play:
    def __init__(self, api, name, thinks=None, marks=True, system_words=None, **stand_in_options):
        self.name = name
        self.rng = random.Random(f"{api} {name}")
        random_ids.seed(f"{api} {name}")
        if thinks is None:
            thinks = self.chance(0.75)
        if system_words is None:
            system_words = self.rng.choice([10, 1100])  # The longer one can be cached.
        system = self._text("You mend code.", system_words)
        self.app = APPS[api](self.rng, system, thinks, marks)
        if api == "chat":
            stand_in_options["merges_replies"] = self.app.splits_replies
        stand_ins = {"messages": Messages, "responses": Responses, "chat": Chat}
        self.stand_in = stand_ins[api](**stand_in_options)
        self.said = Said()
        self.call = 0
        self.events = []
        self.cut_calls = 0
        self.starts_turn = True
        self._turn_starts = []

    def chance(self, share):
        return self.rng.random() < share

    def note(self, event):
        self.events.append(f"{self.call}: {event}")

    def run(self, path, calls):
        """Raises Failed with the play's name and events."""
        if self.chance(0.2):
            self.note("a preamble")  # As Codex sends one, in a user's message of its own.
            self.app.add_words(self._text("The project's rules.", 30))
        self._start_turn()
        try:
            while self.call < calls:
                self._step(path)
        except Failed as failure:
            events = "; ".join(self.events)
            raise Failed(
                f"{self.app.api} {self.name} ({self.app.habits}), call {self.call}: {failure}\n"
                f"    {events}"
            ) from None

    def _step(self, path):
        self.stand_in.script = [self._reply()]
        exchange = path.send(self, self.app.request() | self.app.fields)
        self._judge(json.dumps(exchange.body), path.is_stopped)
        self.call += 1
        if self.chance(0.04):
            self.note("the same request again")
        elif self.chance(0.04):
            self._regenerate()
        else:
            self._go_on(exchange.response)

    def _reply(self):
        reply = Reply(
            text=self._text(f"Reply {self.call}.", self.rng.choice([3, 40])),
            thought=self.rng.choice([None, "", *[self._text("I think.", 30)] * 4]),
            redacts=self.chance(0.1),
            searches=self.chance(0.08),
            pauses=self.chance(0.06),
        )
        if self.chance(0.55):
            for part in range(self.rng.choice([1, 1, 2, 3])):
                reply.calls.append(("run", {"command": f"cat src/part_{self.call}_{part}.py"}))
            if self.chance(0.5):
                reply.text = ""
        if self.call > 5 and self.chance(0.03):
            reply.compaction = self._text(f"Compacted at {self.call}.", 30)
        return reply

    def _go_on(self, response):
        calls = self.app.add_reply(response)
        self.said = replace(self.said, last_results=())
        if compaction := self.app.compaction_in(response):
            self.note("compaction")
            self.said = Said(compaction=compaction)
        self.starts_turn = False
        if self.app.waits_for_server:
            self.note("a server tool waits")
        if calls:
            self._answer(calls)
        elif not self.app.waits_for_server:
            self._start_turn()

    def _answer(self, calls):
        self.rng.shuffle(calls)
        sizes = [5, 120, 400]
        results = {call: self._text(f"Ran {call}.", self.rng.choice(sizes)) for call in calls}
        texts = tuple(results.values())
        self.said = replace(self.said, results=self.said.results + texts, last_results=texts)
        words = None
        if not self.app.waits_for_server and self.chance(0.15):
            self.note("words beside results")
            words = self._words("Never delete")
        self.app.add_results(results, words)
        if not self.app.waits_for_server:
            self._maybe_add_system()

    def _start_turn(self):
        self.note("turn")
        self.starts_turn = True
        self._turn_starts.append(Checkpoint(self.call, list(self.app.history), self.said))
        self.app.add_words(self._words("Please mend"))
        self._maybe_add_system()

    def _regenerate(self):
        """Goes back to before one of the last turns, which the user words anew."""
        back = self.rng.randint(1, min(3, len(self._turn_starts)))
        checkpoint = self._turn_starts[-back]
        del self._turn_starts[-back:]
        self.note(f"back to the turn at {checkpoint.call}")
        self.app.history = list(checkpoint.history)
        self.said = checkpoint.said
        self._start_turn()

    def _maybe_add_system(self):
        if self.chance(0.08):
            self.note("system message")
            text = f"Rule {self.call}: answer briefly."
            self.said = replace(self.said, system=(*self.said.system, text))
            self.app.add_system(text)

    def _words(self, opening):
        text = self._text(f"{opening} order AB-{7000 + self.call}.", self.rng.choice([4, 60]))
        # New words may begin a turn, and a cap may drop the results of the turn before.
        self.said = replace(self.said, words=(*self.said.words, text), last_results=())
        return text

    def _text(self, opening, length):
        return " ".join([opening, *self.rng.choices(WORDS, k=length)])

    def _judge(self, sent, is_stopped):
        said = self.said
        needed = {
            "the user's latest words": said.words[-1:],
            "the latest results": said.last_results,
            "a system message": (*said.system, self.app.system)
            if not said.compaction
            else said.system,
            "the compaction": [said.compaction] if said.compaction else [],
        }
        if is_stopped and self.starts_turn:  # In mid-loop, signed thinking may hold a cut in place.
            needed["with trimming stopped, the whole history"] = said.words + said.results
        for name, texts in needed.items():
            if any(text not in sent for text in texts):
                raise Failed(f"not sent: {name}")
        if any(text not in sent for text in said.words + said.results):
            self.cut_calls += 1
