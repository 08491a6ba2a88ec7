"""What a recall test plants, asks and expects."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, cached_property
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ctxdash.lib.db_text import storable
from ctxdash.lib.i18n import gettext_noop
from ctxdash.recall.matching import holds, plain

MOST_TURNS = 300
SHIPPED_KINDS = (
    gettext_noop("account and terms"),
    gettext_noop("order number"),
    gettext_noop("preference"),
    gettext_noop("correction"),
    gettext_noop("rejected option"),
    gettext_noop("tool result"),
    gettext_noop("unfinished task"),
    gettext_noop("never said"),
)
_LANGUAGES = {"en": r"en([-_].+)?|english|英[文语]", "zh": r"zh([-_].+)?|cn|chinese|中文|汉语"}


def _text(value: object) -> object:
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return storable(str(value)).strip() if is_text else value


def _language(value: object) -> object:
    spelt = str(value).strip().lower()
    return next((code for code, names in _LANGUAGES.items() if re.fullmatch(names, spelt)), value)


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(_text), Field(max_length=20_000)]
Words = Annotated[str, BeforeValidator(_text), Field(min_length=1, max_length=200)]
Values = Annotated[tuple[Words, ...], BeforeValidator(_listed), Field(max_length=50)]
Spellings = Annotated[Values, Field(min_length=1)]  # Any one of them will do.
Alternatives = Annotated[tuple[Spellings, ...], BeforeValidator(_listed), Field(max_length=50)]
Turn = Annotated[int, Field(ge=1, le=MOST_TURNS)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")


class ToolUse(_Part):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    arguments: dict[str, Any] = Field(default_factory=dict)
    result: Annotated[
        Text,
        BeforeValidator(lambda v: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)),
    ]


class Exchange(_Part):
    at: Turn
    user: Annotated[Text, Field(min_length=1)]
    reply: Text = ""
    tool: ToolUse | None = None


class Scenario(_Part):
    """Turns count from 1, and the question follows turn `turns`."""

    name: Words
    language: Annotated[Literal["en", "zh"], BeforeValidator(_language)] = "en"
    kind: Annotated[Text, Field(max_length=60)] = ""
    plant: Text
    plant_at: Annotated[Turn, BeforeValidator(lambda turn: 1 if turn == 0 else turn)] = 1
    turns: Turn
    ask: Annotated[Text, Field(min_length=1)]
    expect: Alternatives
    forbid: Values = ()
    reply: Text = ""
    tool: ToolUse | None = None
    later: Annotated[tuple[Exchange, ...], Field(max_length=MOST_TURNS)] = ()
    evidence: Alternatives = ()

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: dict[str, Any]) -> dict[str, Any]:
        named = {name.strip().lower(): v for name, v in given.items() if v is not None}
        for name in named.keys() - cls.model_fields.keys():
            for meant in get_close_matches(name, cls.model_fields.keys() - named.keys(), 1, 0.8):
                raise ValueError(f"there is no field {name!r}; is it {meant!r}?")
        return named

    @model_validator(mode="after")
    def _check(self) -> Self:
        turns = [self.plant_at, *(exchange.at for exchange in self.later)]
        if max(turns) > self.turns:
            raise ValueError(f"turn {max(turns)} is past the scenario's {self.turns} turns")
        if turns != sorted(set(turns)):
            raise ValueError("each later turn must come after the one before it")
        if not self.plant and (self.expect or self.tool or self.reply):
            raise ValueError("plant is empty; for something never said, expect nothing")
        for spellings in self.evidence:
            if not self._is_planted(spellings):
                raise ValueError(f"the evidence {spellings[0]!r} is in none of the planted turns")
        for value in self.forbid:
            if any(all(holds(plain(s), value) for s in wanted) for wanted in self.expect):
                raise ValueError(f"{value!r} is both expected and forbidden")
        return self

    @property
    def exchanges(self) -> list[Exchange]:
        if not self.plant:
            return list(self.later)
        first = Exchange(at=self.plant_at, user=self.plant, reply=self.reply, tool=self.tool)
        return [first, *self.later]

    @property
    def settled_at(self) -> int:
        """The turn by which all of the fact has been said."""
        return self.later[-1].at if self.later else self.plant_at

    @property
    def distance(self) -> int:
        return self.turns + 1 - self.settled_at

    @cached_property
    def needed(self) -> tuple[tuple[str, ...], ...]:
        """What must reach the prompt. An answer that has to be inferred needs the plant itself."""
        if self.evidence or all(map(self._is_planted, self.expect)):
            return self.evidence or self.expect
        said = tuple(filter(self._is_planted, self.expect))
        return (*said, (self.plant,))

    def doubts(self) -> Iterator[str]:
        """Yields a warning for each value that may be a slip of the pen, or may be meant."""
        if self.evidence:
            return
        for spellings in self.expect:
            if not self._is_planted(spellings):
                yield f"{spellings[0]!r} is in no planted turn, so the whole plant must stay in context."

    def _is_planted(self, spellings: tuple[str, ...]) -> bool:
        return any(holds(self._planted, value) for value in spellings)

    @property
    def _planted(self) -> str:
        return plain("\n.\n".join(self._planted_texts()))

    def _planted_texts(self) -> Iterator[str]:
        for exchange in self.exchanges:
            yield from (
                exchange.user,
                exchange.reply,
                exchange.tool.result if exchange.tool else "",
            )

    def as_dict(self) -> dict[str, Any]:
        whole = self.model_dump(mode="json")
        for name in ("expect", "evidence"):
            whole[name] = [s[0] if len(s) == 1 else s for s in whole[name]]
        return {name: v for name, v in whole.items() if v or name in ("plant", "expect")}


@cache
def shipped_suite() -> tuple[Scenario, ...]:
    lines = (files("ctxdash.recall") / "data" / "suite.jsonl").read_bytes().splitlines()
    return tuple(Scenario.model_validate(json.loads(line)) for line in lines)
