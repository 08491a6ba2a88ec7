from django.db import migrations, models

import ctxdash.store.models.projects


class Migration(migrations.Migration):
    """Renames three fields in Python only. Their columns stay as they are."""

    dependencies = [("store", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("call", "runs", "ranges"),
                migrations.AlterField(
                    "call", "ranges", models.JSONField(db_column="runs", default=list)
                ),
                migrations.RenameField("project", "stamp", "config_version"),
                migrations.AlterField(
                    "project",
                    "config_version",
                    models.CharField(
                        db_column="stamp",
                        default=ctxdash.store.models.projects.new_salt,
                        editable=False,
                        max_length=32,
                    ),
                ),
                migrations.RemoveConstraint("rollup", "one_rollup_a_slot"),
                migrations.RenameField("rollup", "span", "quarters"),
                migrations.AlterField(
                    "rollup", "quarters", models.PositiveSmallIntegerField(db_column="span")
                ),
                migrations.AddConstraint(
                    "rollup",
                    models.UniqueConstraint(
                        fields=("project", "quarters", "slot", "model", "is_summary"),
                        name="one_rollup_a_slot",
                    ),
                ),
            ]
        )
    ]
