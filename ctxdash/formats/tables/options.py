"""What a user can say of how a file is to be read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from ctxdash.formats.tables.cells import DateOrder
from ctxdash.lib.i18n import gettext_noop

_OFFSET = re.compile(
    r"(?:UTC|GMT)? ?(?P<sign>[+-])(?P<hours>1[0-4]|0?\d)(?::?(?P<minutes>[0-5]\d))?", re.IGNORECASE
)


@dataclass
class TableOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # Our name, and the file's.
    date_order: DateOrder | None = None
    encoding: str = ""  # Of JSON too. Empty for UTF-8 or UTF-16.
    time_zone: str = ""  # Of the times that name none. Empty for the header's, or else UTC.
    has_default_model: bool = False  # Then nobody is asked which column holds the model.


def zone_named(name: str) -> tzinfo:
    """Finds a zone such as Asia/Shanghai or +08:00. Raises ValueError for any other name."""
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            gettext_noop("%(name)s is no time zone; write one like Asia/Shanghai or +08:00")
            % {"name": repr(name[:40])}
        ) from None


def checked_time_zone(name: str) -> str:
    """Returns the name of a time zone, or "". Raises ValueError if there is none of that name."""
    if name := name.strip():
        zone_named(name)
    return name
