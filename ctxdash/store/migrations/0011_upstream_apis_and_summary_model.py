from typing import Any
from urllib.parse import urlsplit

from django.db import migrations, models

import ctxdash.store.models.upstreams


def tick_apis(apps: Any, schema_editor: Any) -> None:
    """Keeps every upstream serving Chat, and adds the APIs that its address suggests."""
    for upstream in apps.get_model("store", "Upstream").objects.all():
        address = urlsplit(upstream.base_url)
        upstream.speaks_chat = True
        if address.hostname == "api.anthropic.com" or "anthropic" in address.path.split("/"):
            upstream.speaks_messages = True
        else:
            upstream.speaks_responses = True
            upstream.speaks_embeddings = True
        upstream.save()


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0010_rehearsal_uncut"),
    ]

    operations = [
        migrations.AddField(
            model_name="project",
            name="own_summary_model",
            field=models.CharField(
                blank=True,
                help_text="The model that writes this project's summaries, or built-in for the free built-in summariser. Empty means CTXDASH_SUMMARY_MODEL, or built-in if that isn't set.",
                max_length=200,
                verbose_name="summary model",
            ),
        ),
        migrations.AddField(
            model_name="upstream",
            name="speaks_chat",
            field=models.BooleanField(default=False, verbose_name="Chat Completions"),
        ),
        migrations.AddField(
            model_name="upstream",
            name="speaks_embeddings",
            field=models.BooleanField(default=False, verbose_name="Embeddings"),
        ),
        migrations.AddField(
            model_name="upstream",
            name="speaks_messages",
            field=models.BooleanField(default=False, verbose_name="Anthropic Messages"),
        ),
        migrations.AddField(
            model_name="upstream",
            name="speaks_responses",
            field=models.BooleanField(default=False, verbose_name="Responses"),
        ),
        migrations.AlterField(
            model_name="upstream",
            name="base_url",
            field=models.CharField(
                help_text="Such as https://api.openai.com/v1 or https://api.anthropic.com.",
                max_length=500,
                validators=[ctxdash.store.models.upstreams.validate_base_url],
                verbose_name="base URL",
            ),
        ),
        migrations.RunPython(tick_apis, migrations.RunPython.noop),
    ]
