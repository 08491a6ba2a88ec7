from datetime import UTC, datetime

from django.db import models

from ctxdash.store.models.projects import Project
from ctxdash.store.sums import Sums

QUARTER_SECONDS = 900  # Every time zone's midnight falls on a quarter of an hour.
QUARTER, HOUR, DAY = 1, 4, 96


def slot_of(moment: datetime) -> int:
    return int(moment.timestamp() // QUARTER_SECONDS)


def start_of(slot: int) -> datetime:
    return datetime.fromtimestamp(slot * QUARTER_SECONDS, UTC)


class Rollup(models.Model):
    """The Sums of a quarter, an hour or a UTC day. They outlive the calls that retention removes."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="rollups", db_index=False)
    quarters = models.PositiveSmallIntegerField(db_column="span")  # Its length.
    slot = models.IntegerField()  # Its first quarter, counted from 1970.
    model = models.CharField(max_length=500)
    is_summary = models.BooleanField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "quarters", "slot", "model", "is_summary"],
                name="one_rollup_a_slot",
            )
        ]

    def __str__(self) -> str:
        return f"{self.model} from {start_of(self.slot)}"


for _name in Sums._fields:
    Rollup.add_to_class(_name, models.BigIntegerField(default=0))
