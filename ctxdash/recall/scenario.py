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
from ctxdash.lib.i18n import _, gettext_noop
from ctxdash.recall.matching import holds, holds_any, plain
from ctxdash.recall.slips import lookalike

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


def _as_text(value: object) -> object:
    """Turns a string or a number into storable text, and leaves the rest for pydantic to refuse."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        return storable(str(value)).strip()
    return value


def _as_language_code(value: object) -> object:
    spelt = str(value).strip().lower()
    for code, names in _LANGUAGES.items():
        if re.fullmatch(names, spelt):
            return code
    return value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_json_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _zero_as_first_turn(turn: object) -> object:
    return 1 if turn == 0 else turn


Text = Annotated[str, BeforeValidator(_as_text), Field(max_length=20_000)]
Words = Annotated[str, BeforeValidator(_as_text), Field(min_length=1, max_length=200)]
Values = Annotated[tuple[Words, ...], BeforeValidator(_as_list), Field(max_length=50)]
Spellings = Annotated[Values, Field(min_length=1)]  # Any one of them will do.
Alternatives = Annotated[tuple[Spellings, ...], BeforeValidator(_as_list), Field(max_length=50)]
Turn = Annotated[int, Field(ge=1, le=MOST_TURNS)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")


class ToolUse(_Part):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    arguments: dict[str, Any] = Field(default_factory=dict)
    result: Annotated[Text, BeforeValidator(_as_json_text)]


class Exchange(_Part):
    """One of a scenario's own turns."""

    at: Turn
    user: Annotated[Text, Field(min_length=1)]
    reply: Text = ""
    tool: ToolUse | None = None


class Scenario(_Part):
    """A fact to plant, and a question that needs it.

    Turns count from 1, and the question follows turn `turns`.
    """

    name: Words
    language: Annotated[Literal["en", "zh"], BeforeValidator(_as_language_code)] = "en"
    kind: Annotated[Text, Field(max_length=60)] = ""
    plant: Text
    plant_at: Annotated[Turn, BeforeValidator(_zero_as_first_turn)] = 1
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
    def _tidy_fields(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Drops nulls, lower-cases the names, and refuses a name that looks like a misspelling."""
        fields = {name.strip().lower(): value for name, value in given.items() if value is not None}
        unknown = fields.keys() - cls.model_fields.keys()
        missing = cls.model_fields.keys() - fields.keys()
        for name in unknown:
            if similar := get_close_matches(name, missing, n=1, cutoff=0.8):
                raise ValueError(
                    gettext_noop("there is no field %(name)s; is it %(similar)s?")
                    % {"name": repr(name), "similar": repr(similar[0])}
                )
        return fields

    @model_validator(mode="after")
    def _check_turns(self) -> Self:
        turns = [self.plant_at, *(exchange.at for exchange in self.later)]
        if max(turns) > self.turns:
            raise ValueError(
                gettext_noop("turn %(turn)s is past the scenario's %(turns)s turns")
                % {"turn": max(turns), "turns": self.turns}
            )
        if turns != sorted(set(turns)):
            raise ValueError(gettext_noop("each later turn must come after the one before it"))
        return self

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if not self.plant and (self.expect or self.tool or self.reply):
            raise ValueError(
                gettext_noop("plant is empty; for something never said, expect nothing")
            )
        for spellings in self.evidence:
            if not self._is_planted(spellings):
                raise ValueError(
                    gettext_noop("the evidence %(value)s is in none of the planted turns")
                    % {"value": repr(spellings[0])}
                )
        for value in self.forbid:
            for spellings in self.expect:
                if all(holds(plain(spelling), value) for spelling in spellings):
                    raise ValueError(
                        gettext_noop("%(value)s is both expected and forbidden")
                        % {"value": repr(value)}
                    )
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
        """The number of turns from the last of the fact to the question."""
        return self.turns + 1 - self.settled_at

    @cached_property
    def needed(self) -> tuple[tuple[str, ...], ...]:
        """What must reach the prompt. An answer that has to be inferred needs the plant itself."""
        if self.evidence:
            return self.evidence
        planted = tuple(spellings for spellings in self.expect if self._is_planted(spellings))
        if planted == self.expect:
            return planted
        return (*planted, (self.plant,))

    def doubts(self) -> Iterator[str]:
        """Yields a warning for each expected value that may be a slip of the pen, or may be meant."""
        for spellings in self.expect:
            if self._is_planted(spellings):
                continue
            value = spellings[0]
            if planted := lookalike(value, self._planted_text()):
                yield _("{0} is in no planted turn. Is it {1}?", repr(value), repr(planted))
            elif not self.evidence:  # Evidence says that the answer is to be inferred.
                yield _(
                    "{0} is in no planted turn, so the model must infer it, "
                    "and the whole plant must stay in context.",
                    repr(value),
                )

    def _is_planted(self, spellings: tuple[str, ...]) -> bool:
        return holds_any(plain(self._planted_text()), spellings)

    def _planted_text(self) -> str:
        """Joins all that the scenario's own turns say."""
        texts = []
        for exchange in self.exchanges:
            tool_result = exchange.tool.result if exchange.tool else ""
            texts += [exchange.user, exchange.reply, tool_result]
        return "\n.\n".join(texts)

    def as_dict(self) -> dict[str, Any]:
        """Returns the scenario as a file would hold it, without its empty optional fields."""
        fields = self.model_dump(mode="json")
        for name in ("expect", "evidence"):
            fields[name] = [
                spellings[0] if len(spellings) == 1 else spellings for spellings in fields[name]
            ]
        return {
            name: value for name, value in fields.items() if value or name in ("plant", "expect")
        }


@cache
def shipped_suite() -> tuple[Scenario, ...]:
    lines = (files("ctxdash.recall") / "data" / "suite.jsonl").read_bytes().splitlines()
    return tuple(Scenario.model_validate(json.loads(line)) for line in lines)
