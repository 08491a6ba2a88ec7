"""Lenient access to outside JSON, and the field types that call records and transcripts share."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Annotated, Any, TypeVar

from dateutil import parser
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ctxdash.lib.db_text import label
from ctxdash.lib.i18n import gettext_noop
from ctxdash.lib.json_depth import parse_json

T = TypeVar("T")

_ERROR_CODE = re.compile(r"[A-Za-z_. ]{1,60}|\d{1,6}")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)")
_MONTH_NAMED = re.compile(r"(?=.*\b\d{4}\b)(?=.*\b\d\d?\b).*[A-Za-z]{3}")
_CHINESE_DATE = re.compile(r"^(\d{4})年(\d\d?)月(\d\d?)日")
# dateutil reads GMT+8 as POSIX does, with the sign turned round.
_NAMED_OFFSET = re.compile(r"\s*(?:GMT|UTC) ?([+-][\d:]{1,5})(?: \(.*\))?$")
_SECONDS_A_DAY = 86_400
_EPOCH = re.compile(r"\d{9,18}(?:\.\d+)?")


def mapping(value: object) -> Mapping[str, Any]:
    """Returns `value` if it is an object. A null or misshapen part of a body reads as empty."""
    if isinstance(value, dict):  # Several times quicker than asking whether it is a Mapping.
        return value
    return value if value is not None and isinstance(value, Mapping) else {}


def objects(value: object) -> list[dict[str, Any]]:
    """Returns the objects in a list, or none if `value` is no list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def listed(value: object) -> list[Any]:
    """Returns a list as it is, a blank as an empty list, and any other value as a list of one."""
    if isinstance(value, list):
        return value
    if value is None or value == "":
        return []
    return [value]


def json_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _tags(value: object) -> list[str]:
    if isinstance(value, dict):
        value = [f"{name}:{item}" for name, item in value.items()]
    values = value if isinstance(value, list) else [value]
    tags = [label(tag) for tag in values]
    return [tag for tag in tags if tag]


def parse_written_date(value: object, zone: tzinfo = UTC) -> object:
    """Parses a date that can be read only one way, in `zone` if it names none.

    Numbers are left for pydantic to read.
    """
    if not isinstance(value, str):
        return value
    value = value.strip()
    if _EPOCH.fullmatch(value):
        return value
    value = _CHINESE_DATE.sub(r"\1-\2-\3 ", value)
    value = _NAMED_OFFSET.sub(r" \1", value)
    if len(value) < 100 and (_YEAR_FIRST.match(value) or _MONTH_NAMED.match(value)):
        try:
            return parser.parse(value, yearfirst=True, tzinfos=partial(_zone_of, zone))
        except (OverflowError, parser.ParserError):
            pass
    raise ValueError(
        gettext_noop("can't read %(date)s for certain; write it like 2026-03-01T15:30:00Z")
        % {"date": repr(value[:40])}
    )


def _zone_of(default: tzinfo, name: str | None, offset: int | None) -> tzinfo | int:
    if name and offset is None:
        raise ValueError(
            gettext_noop("the time zone %(name)s is ambiguous; give its offset, like +08:00")
            % {"name": name}
        )
    if offset and abs(offset) >= _SECONDS_A_DAY:
        raise OverflowError  # As for any other part of a date that is out of range.
    return default if offset is None else offset


def _in_utc(moment: datetime) -> datetime:
    if not 2000 <= moment.year <= 2100:
        raise ValueError(
            gettext_noop("the year %(year)s is not between 2000 and 2100") % {"year": moment.year}
        )
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def decoded(value: object) -> Any:
    """Parses a string that holds JSON, and returns anything else as it is.

    Loggers often keep a body as the text that went over the wire.
    """
    try:
        return parse_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


Label = Annotated[str, BeforeValidator(label)]
Tags = Annotated[list[str], BeforeValidator(_tags)]
Timestamp = Annotated[
    datetime, BeforeValidator(lambda value: parse_written_date(value)), AfterValidator(_in_utc)
]
Milliseconds = Annotated[float, Field(ge=0, lt=2**31), AfterValidator(round)]
Body = Annotated[Any, BeforeValidator(decoded)]

TIMESTAMP: TypeAdapter[datetime] = TypeAdapter(Timestamp)
MILLISECONDS: TypeAdapter[Any] = TypeAdapter(Milliseconds)


def valid(kind: TypeAdapter[T], value: object) -> T | None:
    """Validates a detail that isn't worth losing a call over: a bad one reads as None."""
    try:
        return None if value is None else kind.validate_python(value)
    except ValidationError:
        return None


def optional_timestamp(value: object) -> datetime | None:
    """Reads a time that may be blank. Raises ValueError for one that can't be read."""
    return TIMESTAMP.validate_python(value) if value else None


def milliseconds_between(start: datetime, end: datetime) -> float:
    return (end - start).total_seconds() * 1000


def error_code(error: object) -> str:
    """Returns an error's code or type. Never its message, which can quote the prompt or a key."""
    for name in ("code", "type"):
        code = str(mapping(error).get(name) or "")
        if _ERROR_CODE.fullmatch(code):
            return code
    return ""


class Fields(BaseModel):
    """A lenient schema: unknown fields are ignored, and a null or empty one counts as absent."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(data, dict):
            raise ValueError(gettext_noop("should be an object"))
        return {name: data[name] for name in cls.model_fields if data.get(name) not in (None, "")}


def fault_in(place: object, cause: object) -> ValueError:
    """Makes an error that names the field or column in which `cause` was met."""
    return ValueError(gettext_noop("%(place)s: %(cause)s") % {"place": place, "cause": cause})


def cause_of(error: ValueError) -> str:
    """Describes an error in one line that names the field at fault.

    Pydantic's own words are passed on: library_messages.py lists them for translation.
    """
    if not isinstance(error, ValidationError):
        return str(error)
    causes = []
    for fault in error.errors()[:3]:
        words = fault["msg"].removeprefix("Value error, ")
        causes.append(str(fault_in(fault["loc"][0], words)) if fault["loc"] else words)
    return "; ".join(causes)
