import django.utils.timezone
from django.apps.registry import Apps
from django.db import migrations, models


def queue_correction(apps: Apps, schema_editor: object) -> None:
    """Leaves the work to a job, so that a large database starts as quickly as a small one."""
    if apps.get_model("store", "Call")._base_manager.exists():
        apps.get_model("store", "Repricing").objects.create(names=None)


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0016_compactions_and_unlogged_prompts"),
    ]

    operations = [
        migrations.CreateModel(
            name="Repricing",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "queued"),
                            ("running", "running"),
                            ("done", "done"),
                            ("cancelled", "cancelled"),
                            ("failed", "failed"),
                        ],
                        default="queued",
                        max_length=12,
                    ),
                ),
                ("notices", models.JSONField(default=list)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("is_held", models.BooleanField(default=False)),
                ("held_by_command", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("heartbeat", models.DateTimeField(default=django.utils.timezone.now)),
                ("names", models.JSONField(null=True)),
                ("last_conversation", models.BigIntegerField(default=0)),
                ("done", models.PositiveBigIntegerField(default=0)),
                ("total", models.PositiveBigIntegerField(null=True)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddField(
            model_name="call",
            name="fees_usd",
            field=models.DecimalField(decimal_places=10, max_digits=20, null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="logged_cost_usd",
            field=models.DecimalField(decimal_places=10, max_digits=20, null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="own_cost_usd",
            field=models.DecimalField(decimal_places=10, max_digits=20, null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="price_details",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="rollup",
            name="compared_calls",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="rollup",
            name="logged_units",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="rollup",
            name="own_units",
            field=models.BigIntegerField(default=0),
        ),
        migrations.RunPython(queue_correction, migrations.RunPython.noop),
    ]
