"""Spans of whole days in the dashboard's time zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from django.utils import timezone
from django.utils.dateformat import format as format_date

from ctxdash.lib.i18n import _, gettext_noop

PRESETS = {
    "today": (gettext_noop("Today"), 1),
    "7d": (gettext_noop("Last 7 days"), 7),
    "30d": (gettext_noop("Last 30 days"), 30),
    "90d": (gettext_noop("Last 90 days"), 90),
    "365d": (gettext_noop("Last 365 days"), 365),
}
CHOICES = [
    *((key, label) for key, (label, _) in PRESETS.items()),
    ("all", gettext_noop("All time")),
    ("custom", gettext_noop("Between dates")),
]
_LONGEST_SPAN_IN_DAYS = {"hour": 2, "day": 120, "week": 800}


@dataclass(frozen=True)
class Period:
    key: str
    first_day: date
    last_day: date

    @classmethod
    def preset(cls, key: str) -> "Period":
        today = timezone.localdate()
        return cls(key, today - timedelta(days=PRESETS[key][1] - 1), today)

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @property
    def bounds(self) -> tuple[datetime, datetime]:
        return _midnight(self.first_day), _midnight(self.last_day + timedelta(days=1))

    @property
    def previous_bounds(self) -> tuple[datetime, datetime]:
        """As long as this period has run so far, so that half a day isn't set against a whole."""
        start, stop = self.bounds
        now, shift = timezone.localtime(), timedelta(days=self.days)
        return start - shift, (now if start < now < stop else stop) - shift

    @property
    def unit(self) -> str:
        return next((u for u, days in _LONGEST_SPAN_IN_DAYS.items() if self.days <= days), "month")

    def buckets(self) -> Iterator[datetime]:
        """The start of each hour, day, week or month that the period touches."""
        if self.unit == "hour":
            start, stop = (moment.astimezone(UTC) for moment in self.bounds)
            hours = range((stop - start) // timedelta(hours=1))
            yield from dict.fromkeys(timezone.localtime(start + timedelta(hours=h)) for h in hours)
            return
        days = (self.first_day + timedelta(days=n) for n in range(self.days))
        yield from map(_midnight, dict.fromkeys(map(self._bucket_day, days)))

    def _bucket_day(self, day: date) -> date:
        if self.unit == "week":
            return day - timedelta(days=day.weekday())
        return day.replace(day=1) if self.unit == "month" else day

    def __str__(self) -> str:
        first, last = (format_date(day, _("j M Y")) for day in (self.first_day, self.last_day))
        return first if first == last else f"{first} – {last}"


def _midnight(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.min))
