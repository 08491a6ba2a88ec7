from django.db import migrations, models

import ctxdash.store.models.policies


def _strategy_field() -> models.CharField:
    return models.CharField(
        choices=ctxdash.store.models.policies.strategy_choices,
        default="summary",
        help_text="System messages and the current user message are always sent.",
        max_length=20,
        verbose_name="strategy",
    )


class Migration(migrations.Migration):
    """Takes the choices from the strategies' records, so that a new one needs no migration."""

    dependencies = [("store", "0002_plainer_field_names")]

    operations = [
        migrations.AlterField("policyversion", "strategy", _strategy_field()),
        migrations.AlterField("projectpolicy", "strategy", _strategy_field()),
    ]
