from decimal import Decimal

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import ctxdash.store.models.projects
import ctxdash.store.models.upstreams


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=500)),
                ("is_test", models.BooleanField(default=False)),
                ("user", models.CharField(blank=True, max_length=500)),
                ("tags", models.TextField(blank=True)),
                ("model_names", models.TextField(blank=True)),
                ("started_at", models.DateTimeField()),
                ("last_call_at", models.DateTimeField()),
                ("turns", models.PositiveIntegerField(default=0)),
                ("call_count", models.PositiveIntegerField(default=0)),
                ("unpriced_calls", models.PositiveIntegerField(default=0)),
                ("estimated_calls", models.PositiveIntegerField(default=0)),
                ("peak_input_tokens", models.PositiveIntegerField(default=0)),
                ("growth", models.FloatField(default=0)),
                ("cost_usd", models.DecimalField(decimal_places=10, max_digits=20, null=True)),
                (
                    "resent_cost_usd",
                    models.DecimalField(decimal_places=10, max_digits=20, null=True),
                ),
                ("cost_rank", models.FloatField(default=0)),
                ("resent_rank", models.FloatField(default=0)),
                ("text_pruned_until", models.DateTimeField(null=True)),
                ("sparkline", models.JSONField(default=list)),
                ("side", models.CharField(blank=True, max_length=12)),
                ("first_side", models.CharField(blank=True, max_length=12)),
                ("series", models.PositiveIntegerField(null=True)),
                ("measures", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="ModelAlias",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "alias",
                    models.CharField(
                        help_text="The name in your calls, such as shop-bot.",
                        max_length=500,
                        unique=True,
                        verbose_name="alias",
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        help_text="The model to price it as, such as gpt-4o.",
                        max_length=500,
                        verbose_name="model",
                    ),
                ),
            ],
            options={
                "verbose_name": "model alias",
                "verbose_name_plural": "model aliases",
                "ordering": ["alias"],
            },
        ),
        migrations.CreateModel(
            name="ModelPrice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        help_text="As it appears in your calls.",
                        max_length=500,
                        verbose_name="model",
                    ),
                ),
                (
                    "valid_from",
                    models.DateField(
                        blank=True,
                        help_text="A UTC date. Leave empty to cover every call.",
                        null=True,
                        verbose_name="valid from",
                    ),
                ),
                (
                    "currency",
                    models.CharField(
                        blank=True,
                        choices=[("USD", "US dollars"), ("CNY", "Chinese yuan")],
                        default="USD",
                        max_length=3,
                        verbose_name="currency",
                    ),
                ),
                (
                    "input_rate",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        max_digits=11,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="input",
                    ),
                ),
                (
                    "output_rate",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        max_digits=11,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="output",
                    ),
                ),
                (
                    "cache_read_rate",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Empty means the input price.",
                        max_digits=11,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="cache read",
                    ),
                ),
                (
                    "cache_write_rate",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Empty means the input price.",
                        max_digits=11,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="cache write",
                    ),
                ),
                (
                    "explicit_read_rate",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="For Qwen's explicit mode. Empty means the cache read price.",
                        max_digits=11,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="explicit cache read",
                    ),
                ),
                (
                    "input_limit",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most input tokens that the model takes. Budget % is a share of this.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="input limit",
                    ),
                ),
            ],
            options={
                "verbose_name": "model price",
                "verbose_name_plural": "model prices",
                "ordering": ["model", "valid_from"],
            },
        ),
        migrations.CreateModel(
            name="MoneySettings",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "currency",
                    models.CharField(
                        choices=[("USD", "US dollars"), ("CNY", "Chinese yuan")],
                        default="USD",
                        max_length=3,
                        verbose_name="show money in",
                    ),
                ),
                (
                    "yuan_per_dollar",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="For prices in yuan, and for showing it. One rate serves all dates.",
                        max_digits=8,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.01"))],
                        verbose_name="yuan per dollar",
                    ),
                ),
            ],
            options={
                "verbose_name": "currency",
                "verbose_name_plural": "currency",
            },
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True, verbose_name="name")),
                (
                    "keep_text",
                    models.BooleanField(
                        default=False,
                        help_text="Store the text of new messages, with secrets and personal details redacted. When off, only sizes, roles and keyed hashes are stored; text stored earlier stays.",
                        verbose_name="keep text",
                    ),
                ),
                (
                    "redaction_patterns",
                    models.TextField(
                        blank=True,
                        help_text="Regular expressions, one a line, besides the built-in ones. What matches is replaced before text is stored, summarised or embedded.",
                        validators=[ctxdash.store.models.projects.validate_patterns],
                        verbose_name="patterns to redact",
                    ),
                ),
                (
                    "long_system_prompt",
                    models.PositiveIntegerField(
                        blank=True,
                        default=2000,
                        help_text="The tokens past which an uncached system prompt is a finding.",
                        verbose_name="long system prompt",
                    ),
                ),
                (
                    "text_days",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Then messages' text, summaries and embeddings are removed. Empty means for ever.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(36500),
                        ],
                        verbose_name="days to keep text",
                    ),
                ),
                (
                    "detail_days",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="After its last call, a conversation is then removed; daily totals stay. Empty means for ever.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(36500),
                        ],
                        verbose_name="days to keep detail",
                    ),
                ),
                ("pruned_until", models.DateTimeField(editable=False, null=True)),
                ("synthetic", models.BooleanField(default=False, editable=False)),
                (
                    "salt",
                    models.CharField(
                        default=ctxdash.store.models.projects.new_salt,
                        editable=False,
                        max_length=32,
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "stamp",
                    models.CharField(
                        default=ctxdash.store.models.projects.new_salt,
                        editable=False,
                        max_length=32,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
            ],
            options={
                "verbose_name": "project",
                "verbose_name_plural": "projects",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="TrimState",
            fields=[
                (
                    "conversation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="trim_state",
                        serialize=False,
                        to="store.conversation",
                    ),
                ),
                ("horizon", models.PositiveIntegerField(default=0)),
                ("sealed", models.BinaryField(default=b"")),
                ("newest_summary", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Erasure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(blank=True, max_length=24)),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("is_scrubbed", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="erasures",
                        to="store.project",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="conversation",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="conversations",
                to="store.project",
            ),
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=24)),
                ("external_id", models.CharField(blank=True, max_length=500)),
                ("timestamp", models.DateTimeField()),
                ("is_dated", models.BooleanField(default=True)),
                (
                    "purpose",
                    models.CharField(
                        choices=[("chat", "Chat"), ("summary", "Summary"), ("recall", "Recall")],
                        default="chat",
                        max_length=12,
                    ),
                ),
                ("user", models.CharField(blank=True, max_length=500)),
                ("tags", models.JSONField(default=list)),
                ("model", models.CharField(blank=True, max_length=500)),
                ("provider", models.CharField(blank=True, max_length=500)),
                ("service_tier", models.CharField(blank=True, max_length=500)),
                (
                    "status",
                    models.CharField(
                        choices=[("ok", "ok"), ("error", "error"), ("aborted", "aborted")],
                        max_length=12,
                    ),
                ),
                ("http_status", models.PositiveSmallIntegerField(null=True)),
                ("error_code", models.CharField(blank=True, max_length=60)),
                ("request_digest", models.CharField(blank=True, max_length=24)),
                ("latency_ms", models.PositiveIntegerField(null=True)),
                ("ttft_ms", models.PositiveIntegerField(null=True)),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                ("cache_read_tokens", models.PositiveIntegerField(default=0)),
                ("cache_write_tokens", models.PositiveIntegerField(default=0)),
                ("cache_write_1h_tokens", models.PositiveIntegerField(default=0)),
                ("reasoning_tokens", models.PositiveIntegerField(default=0)),
                (
                    "usage_source",
                    models.CharField(
                        choices=[
                            ("reported", "reported"),
                            ("partial", "partial"),
                            ("estimated", "estimated"),
                        ],
                        max_length=12,
                    ),
                ),
                ("raw_usage", models.JSONField(null=True)),
                ("cost_usd", models.DecimalField(decimal_places=10, max_digits=20, null=True)),
                (
                    "cost_source",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("reported", "reported by the provider"),
                            ("list", "at list price"),
                            ("custom", "at your own price"),
                            ("exported", "as the tool that logged it priced it"),
                        ],
                        max_length=12,
                    ),
                ),
                ("turn", models.PositiveIntegerField()),
                ("runs", models.JSONField(default=list)),
                ("reply_position", models.PositiveIntegerField(null=True)),
                ("estimates", models.JSONField(default=list)),
                ("scale", models.FloatField(default=1)),
                ("resent_tokens", models.PositiveIntegerField(null=True)),
                (
                    "resent_cost_usd",
                    models.DecimalField(decimal_places=10, max_digits=20, null=True),
                ),
                (
                    "side",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("policy", "policy"),
                            ("holdout", "holdout"),
                            ("shadow", "shadow"),
                        ],
                        max_length=12,
                    ),
                ),
                ("policy_version", models.PositiveIntegerField(null=True)),
                ("tokens_before", models.PositiveIntegerField(null=True)),
                ("tokens_after", models.PositiveIntegerField(null=True)),
                ("full_price", models.FloatField(null=True)),
                ("trim_reasons", models.JSONField(null=True)),
                ("overflow_numbers", models.JSONField(null=True)),
                ("is_reask", models.BooleanField(default=False)),
                ("lost_messages", models.BooleanField(default=False)),
                ("response_key", models.CharField(blank=True, max_length=24)),
                ("previous_key", models.CharField(blank=True, max_length=24)),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calls",
                        to="store.conversation",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calls",
                        to="store.project",
                    ),
                ),
            ],
            options={
                "ordering": ["timestamp", "id"],
            },
        ),
        migrations.CreateModel(
            name="Calibration",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(max_length=500)),
                ("samples", models.JSONField(default=list)),
                ("factor", models.FloatField(default=1)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calibrations",
                        to="store.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        blank=True,
                        help_text="What uses this key.",
                        max_length=100,
                        verbose_name="name",
                    ),
                ),
                (
                    "prefix",
                    models.CharField(editable=False, max_length=12, verbose_name="starts with"),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="keys",
                        to="store.project",
                        verbose_name="project",
                    ),
                ),
            ],
            options={
                "verbose_name": "API key",
                "verbose_name_plural": "API keys",
            },
        ),
        migrations.CreateModel(
            name="ProjectPolicy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "strategy",
                    models.CharField(
                        choices=[
                            ("full", "full: send everything"),
                            ("window", "window: the last MAX_TURNS turns"),
                            ("summary", "summary: recent turns, and a rolling summary of the rest"),
                            ("budget", "budget: the newest messages that fit in budget %"),
                            (
                                "selective",
                                "selective: recent turns, pinned facts, and relevant older turns",
                            ),
                            (
                                "layered",
                                "layered: the task, pinned facts, a summary, and recent turns",
                            ),
                        ],
                        default="summary",
                        help_text="System messages and the current user message are always sent.",
                        max_length=20,
                        verbose_name="strategy",
                    ),
                ),
                (
                    "max_turns",
                    models.PositiveIntegerField(
                        default=8,
                        help_text="Earlier turns sent word for word, besides the current one. A turn is a user message and everything up to the next.",
                        verbose_name="MAX_TURNS",
                    ),
                ),
                (
                    "summary_at",
                    models.PositiveIntegerField(
                        default=12,
                        help_text="When more turns than this are unsummarised, all but the last MAX_TURNS are folded into the summary. Must be above MAX_TURNS; a wide gap keeps the cache warm.",
                        verbose_name="SUMMARY_AT",
                    ),
                ),
                (
                    "budget_pct",
                    models.PositiveIntegerField(
                        default=70,
                        help_text="The share of the model's input limit that a request may fill, counting the system prompt and tools. 60 to 80 is usual.",
                        verbose_name="budget %",
                    ),
                ),
                (
                    "max_input_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most tokens in a request. Empty means no cap.",
                        null=True,
                        verbose_name="MAX_INPUT_TOKENS",
                    ),
                ),
                (
                    "max_messages",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most messages in a request, system messages included. Empty means no cap.",
                        null=True,
                        verbose_name="MAX_MESSAGES",
                    ),
                ),
                (
                    "summary_max_tokens",
                    models.PositiveIntegerField(
                        default=400,
                        help_text="The longest that the summary may grow.",
                        verbose_name="SUMMARY_MAX_TOKENS",
                    ),
                ),
                (
                    "top_k",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Older turns to send, by relevance. Empty means as many as MAX_INPUT_TOKENS allows, or 3 without that cap.",
                        null=True,
                        verbose_name="TOP_K",
                    ),
                ),
                (
                    "max_age_minutes",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Older turns drop out, leaving their pinned facts. Empty means no limit.",
                        null=True,
                        verbose_name="MAX_AGE_MINUTES",
                    ),
                ),
                (
                    "pin_max_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most that pinned facts may take; the user's own go last. Empty means no cap.",
                        null=True,
                        verbose_name="PIN_MAX_TOKENS",
                    ),
                ),
                (
                    "patterns",
                    models.TextField(
                        blank=True,
                        help_text="Regular expressions, one a line. A sentence that matches is pinned. A replay sees them in calls that are logged from now on.",
                        verbose_name="patterns to pin",
                    ),
                ),
                (
                    "rollout_pct",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="The share of conversations to trim; the rest are the holdout, and keep their full history. Empty means shadow: logged and charted, but not applied.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(100)],
                        verbose_name="roll-out %",
                    ),
                ),
                (
                    "version",
                    models.PositiveIntegerField(default=0, editable=False, verbose_name="version"),
                ),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="active",
                        to="store.project",
                        verbose_name="project",
                    ),
                ),
            ],
            options={
                "verbose_name": "policy",
                "verbose_name_plural": "policies",
            },
        ),
        migrations.CreateModel(
            name="RecallRun",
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
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("heartbeat", models.DateTimeField(default=django.utils.timezone.now)),
                ("author", models.CharField(max_length=200)),
                ("scenario_definitions", models.JSONField()),
                ("policy_definitions", models.JSONField()),
                ("model", models.CharField(blank=True, max_length=500)),
                ("summary_model", models.CharField(blank=True, max_length=500)),
                ("repeats", models.PositiveSmallIntegerField()),
                ("cap_usd", models.DecimalField(decimal_places=6, max_digits=12, null=True)),
                (
                    "log",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to="store.conversation",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="recall_runs",
                        to="store.project",
                    ),
                ),
                (
                    "sources",
                    models.ManyToManyField(related_name="quoting_runs", to="store.conversation"),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Reply",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario", models.PositiveIntegerField()),
                ("policy", models.PositiveIntegerField()),
                ("is_summary", models.BooleanField()),
                ("number", models.PositiveIntegerField()),
                ("text", models.TextField(blank=True)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("right", "right"),
                            ("wrong", "wrong"),
                            ("not_told", "not_told"),
                            ("failed", "failed"),
                        ],
                        max_length=12,
                    ),
                ),
                ("fault", models.TextField(blank=True)),
                (
                    "call",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, to="store.call"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="replies",
                        to="store.recallrun",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "replies",
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span", models.PositiveSmallIntegerField()),
                ("slot", models.IntegerField()),
                ("model", models.CharField(max_length=500)),
                ("is_summary", models.BooleanField()),
                ("calls", models.BigIntegerField(default=0)),
                ("billed_calls", models.BigIntegerField(default=0)),
                ("priced_calls", models.BigIntegerField(default=0)),
                ("split_calls", models.BigIntegerField(default=0)),
                ("spend_units", models.BigIntegerField(default=0)),
                ("resent_units", models.BigIntegerField(default=0)),
                ("estimated_units", models.BigIntegerField(default=0)),
                ("dated_units", models.BigIntegerField(default=0)),
                ("traced_units", models.BigIntegerField(default=0)),
                ("input", models.BigIntegerField(default=0)),
                ("output", models.BigIntegerField(default=0)),
                ("resent_input", models.BigIntegerField(default=0)),
                ("traced_input", models.BigIntegerField(default=0)),
                ("reported_input", models.BigIntegerField(default=0)),
                ("cache_reads", models.BigIntegerField(default=0)),
                ("unpriced_calls", models.BigIntegerField(default=0)),
                ("unsplit_calls", models.BigIntegerField(default=0)),
                ("estimated_calls", models.BigIntegerField(default=0)),
                ("partial_calls", models.BigIntegerField(default=0)),
                ("contradictory_calls", models.BigIntegerField(default=0)),
                ("cut_off_calls", models.BigIntegerField(default=0)),
                ("undated_calls", models.BigIntegerField(default=0)),
                ("failed_calls", models.BigIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rollups",
                        to="store.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SummaryJob",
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
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("heartbeat", models.DateTimeField(default=django.utils.timezone.now)),
                ("turns", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=24)),
                ("due_turn", models.PositiveIntegerField()),
                ("thresholds", models.CharField(max_length=24)),
                ("model", models.CharField(blank=True, max_length=500)),
                ("previous", models.TextField(blank=True)),
                ("transcript", models.TextField(blank=True)),
                ("max_tokens", models.PositiveIntegerField()),
                ("unused_before", models.PositiveIntegerField(default=0)),
                ("failures", models.PositiveIntegerField(default=0)),
                (
                    "conversation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="summary_job",
                        to="store.conversation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SummaryVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("turns", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=24)),
                ("due_turn", models.PositiveIntegerField()),
                ("thresholds", models.CharField(max_length=24)),
                ("model", models.CharField(blank=True, max_length=500)),
                ("number", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("restored_from", models.PositiveIntegerField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="summaries",
                        to="store.conversation",
                    ),
                ),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.CreateModel(
            name="Sweep",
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
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("heartbeat", models.DateTimeField(default=django.utils.timezone.now)),
                ("scope", models.TextField()),
                ("model", models.TextField(blank=True)),
                ("since", models.DateTimeField(null=True)),
                ("until", models.DateTimeField(null=True)),
                ("last_call", models.BigIntegerField()),
                ("call_count", models.PositiveBigIntegerField()),
                ("conversations", models.JSONField()),
                ("population", models.PositiveIntegerField()),
                ("policies", models.JSONField(default=list)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sweeps",
                        to="store.project",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="SweepPoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("report", models.JSONField()),
                (
                    "sweep",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="points",
                        to="store.sweep",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Toolset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=24)),
                ("sizes", models.JSONField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="toolsets",
                        to="store.project",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="toolset",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                to="store.toolset",
            ),
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario", models.PositiveIntegerField()),
                ("policy", models.PositiveIntegerField()),
                ("presence", models.JSONField()),
                ("dropped_at", models.PositiveIntegerField(null=True)),
                ("input_tokens", models.PositiveIntegerField()),
                ("prompt", models.JSONField()),
                ("summary", models.TextField(blank=True)),
                ("reasons", models.JSONField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="store.recallrun",
                    ),
                ),
            ],
            options={
                "ordering": ["scenario", "policy"],
            },
        ),
        migrations.CreateModel(
            name="Upload",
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
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("heartbeat", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=200)),
                (
                    "token",
                    models.CharField(default=ctxdash.store.models.projects.new_salt, max_length=32),
                ),
                ("size", models.PositiveBigIntegerField()),
                ("bytes_read", models.PositiveBigIntegerField(default=0)),
                ("model", models.CharField(blank=True, max_length=100)),
                ("options", models.JSONField(default=dict)),
                ("header", models.JSONField(null=True)),
                ("report", models.JSONField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploads",
                        to="store.project",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Upstream",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True, verbose_name="name")),
                (
                    "base_url",
                    models.CharField(
                        help_text="Such as https://api.openai.com/v1.",
                        max_length=500,
                        validators=[ctxdash.store.models.upstreams.validate_base_url],
                        verbose_name="base URL",
                    ),
                ),
                (
                    "key_variable",
                    models.CharField(
                        blank=True,
                        help_text="The name of the server's environment variable that holds the key, such as OPENAI_API_KEY; never the key itself. Empty for a server that needs none.",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Z][A-Z0-9_]*_API_KEY\\Z",
                                "Name a variable that ends in _API_KEY.",
                            )
                        ],
                        verbose_name="key variable",
                    ),
                ),
                (
                    "model_patterns",
                    models.TextField(
                        blank=True,
                        help_text="The models that it serves, one a line; * stands for anything. Empty means all.",
                        verbose_name="models",
                    ),
                ),
                (
                    "asks_for_usage",
                    models.BooleanField(
                        default=True,
                        help_text="Turn off for a server that refuses stream_options.",
                        verbose_name="ask for usage in streams",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty means every project.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="store.project",
                        verbose_name="project",
                    ),
                ),
            ],
            options={
                "verbose_name": "upstream",
                "verbose_name_plural": "upstreams",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Wrapper",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=24)),
                ("parent_key", models.CharField(blank=True, max_length=24)),
                ("call_key", models.CharField(blank=True, max_length=24)),
                ("seen_on", models.DateField(auto_now_add=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="wrappers",
                        to="store.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=24)),
                ("role", models.CharField(max_length=12)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("system", "system"),
                            ("user", "user"),
                            ("assistant", "assistant"),
                            ("tool", "tool"),
                        ],
                        max_length=12,
                    ),
                ),
                ("is_summary", models.BooleanField(default=False)),
                ("is_reply", models.BooleanField(default=False)),
                ("turn", models.PositiveIntegerField()),
                ("tokens", models.PositiveIntegerField()),
                ("tool_names", models.TextField(blank=True)),
                ("is_signed", models.BooleanField(default=False)),
                ("facts", models.JSONField(default=dict)),
                ("chunks", models.JSONField(null=True)),
                ("words", models.BinaryField(null=True)),
                ("embedding", models.BinaryField(null=True)),
                ("embedding_model", models.TextField(blank=True)),
                ("text", models.TextField(null=True)),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="store.conversation",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("kind", "assistant")),
                        fields=["digest"],
                        name="reply_digests",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("conversation"),
                        models.F("position"),
                        name="one_message_a_position",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "strategy",
                    models.CharField(
                        choices=[
                            ("full", "full: send everything"),
                            ("window", "window: the last MAX_TURNS turns"),
                            ("summary", "summary: recent turns, and a rolling summary of the rest"),
                            ("budget", "budget: the newest messages that fit in budget %"),
                            (
                                "selective",
                                "selective: recent turns, pinned facts, and relevant older turns",
                            ),
                            (
                                "layered",
                                "layered: the task, pinned facts, a summary, and recent turns",
                            ),
                        ],
                        default="summary",
                        help_text="System messages and the current user message are always sent.",
                        max_length=20,
                        verbose_name="strategy",
                    ),
                ),
                (
                    "max_turns",
                    models.PositiveIntegerField(
                        default=8,
                        help_text="Earlier turns sent word for word, besides the current one. A turn is a user message and everything up to the next.",
                        verbose_name="MAX_TURNS",
                    ),
                ),
                (
                    "summary_at",
                    models.PositiveIntegerField(
                        default=12,
                        help_text="When more turns than this are unsummarised, all but the last MAX_TURNS are folded into the summary. Must be above MAX_TURNS; a wide gap keeps the cache warm.",
                        verbose_name="SUMMARY_AT",
                    ),
                ),
                (
                    "budget_pct",
                    models.PositiveIntegerField(
                        default=70,
                        help_text="The share of the model's input limit that a request may fill, counting the system prompt and tools. 60 to 80 is usual.",
                        verbose_name="budget %",
                    ),
                ),
                (
                    "max_input_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most tokens in a request. Empty means no cap.",
                        null=True,
                        verbose_name="MAX_INPUT_TOKENS",
                    ),
                ),
                (
                    "max_messages",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most messages in a request, system messages included. Empty means no cap.",
                        null=True,
                        verbose_name="MAX_MESSAGES",
                    ),
                ),
                (
                    "summary_max_tokens",
                    models.PositiveIntegerField(
                        default=400,
                        help_text="The longest that the summary may grow.",
                        verbose_name="SUMMARY_MAX_TOKENS",
                    ),
                ),
                (
                    "top_k",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Older turns to send, by relevance. Empty means as many as MAX_INPUT_TOKENS allows, or 3 without that cap.",
                        null=True,
                        verbose_name="TOP_K",
                    ),
                ),
                (
                    "max_age_minutes",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Older turns drop out, leaving their pinned facts. Empty means no limit.",
                        null=True,
                        verbose_name="MAX_AGE_MINUTES",
                    ),
                ),
                (
                    "pin_max_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The most that pinned facts may take; the user's own go last. Empty means no cap.",
                        null=True,
                        verbose_name="PIN_MAX_TOKENS",
                    ),
                ),
                (
                    "patterns",
                    models.TextField(
                        blank=True,
                        help_text="Regular expressions, one a line. A sentence that matches is pinned. A replay sees them in calls that are logged from now on.",
                        verbose_name="patterns to pin",
                    ),
                ),
                (
                    "rollout_pct",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="The share of conversations to trim; the rest are the holdout, and keep their full history. Empty means shadow: logged and charted, but not applied.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(100)],
                        verbose_name="roll-out %",
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("series", models.PositiveIntegerField()),
                ("author", models.CharField(max_length=200)),
                ("note", models.CharField(blank=True, max_length=200)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="policy_versions",
                        to="store.project",
                    ),
                ),
            ],
            options={
                "ordering": ["-number"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("project"), models.F("number"), name="one_policy_a_number"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="OwnScenario",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("definition", models.JSONField()),
                (
                    "source",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="store.conversation",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="scenarios",
                        to="store.project",
                        verbose_name="project",
                    ),
                ),
            ],
            options={
                "verbose_name": "scenario",
                "verbose_name_plural": "scenarios",
                "ordering": ["name"],
                "constraints": [
                    models.UniqueConstraint(fields=("project", "name"), name="one_scenario_a_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="Fault",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stage", models.CharField(max_length=12)),
                ("cause", models.CharField(max_length=300)),
                ("count", models.PositiveIntegerField(default=0)),
                ("last_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="faults",
                        to="store.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("project"), models.F("stage"), name="one_fault_a_stage"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["project", "last_call_at", "id"], name="store_conve_project_db49aa_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["project", "growth", "id"], name="store_conve_project_f704bd_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["project", "peak_input_tokens", "id"], name="store_conve_project_94dd2f_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["project", "cost_rank", "id"], name="store_conve_project_f173d1_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["project", "resent_rank", "id"], name="store_conve_project_028058_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["project", "started_at"], name="store_conve_project_a0a398_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["project", "series", "first_side", "started_at"],
                name="store_conve_project_36bd22_idx",
            ),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=models.UniqueConstraint(
                models.F("project"), models.F("name"), name="one_conversation_a_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="calibration",
            constraint=models.UniqueConstraint(
                models.F("project"), models.F("model"), name="one_calibration_a_model"
            ),
        ),
        migrations.AddConstraint(
            model_name="reply",
            constraint=models.UniqueConstraint(
                models.F("run"),
                models.F("scenario"),
                models.F("policy"),
                models.F("is_summary"),
                models.F("number"),
                name="one_reply_a_request",
            ),
        ),
        migrations.AddConstraint(
            model_name="rollup",
            constraint=models.UniqueConstraint(
                fields=("project", "span", "slot", "model", "is_summary"), name="one_rollup_a_slot"
            ),
        ),
        migrations.AddIndex(
            model_name="summaryjob",
            index=models.Index(fields=["state"], name="store_summa_state_ab4060_idx"),
        ),
        migrations.AddConstraint(
            model_name="summaryversion",
            constraint=models.UniqueConstraint(
                models.F("conversation"), models.F("number"), name="one_summary_a_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="sweeppoint",
            constraint=models.UniqueConstraint(
                models.F("sweep"), models.F("number"), name="one_point_a_policy"
            ),
        ),
        migrations.AddConstraint(
            model_name="toolset",
            constraint=models.UniqueConstraint(
                models.F("project"), models.F("digest"), name="one_toolset_a_digest"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                fields=["project", "timestamp"], name="store_call_project_870307_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                fields=["conversation", "timestamp"], name="store_call_convers_3fff47_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("external_id__gt", "")),
                fields=["external_id"],
                name="named_calls",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                fields=["project", "model", "timestamp"], name="store_call_project_70519f_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("overflow_numbers__isnull", False)),
                fields=["project", "timestamp"],
                name="overflows",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("status", "ok"), _negated=True),
                fields=["request_digest"],
                name="failures",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("response_key__gt", "")),
                fields=["response_key"],
                name="responses",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("previous_key__gt", "")), fields=["previous_key"], name="chains"
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(
                models.F("project"), models.F("key"), name="one_call_a_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(
                models.F("run"), models.F("scenario"), models.F("policy"), name="one_trial_a_cell"
            ),
        ),
        migrations.AddConstraint(
            model_name="wrapper",
            constraint=models.UniqueConstraint(
                models.F("project"), models.F("key"), name="one_wrapper_a_key"
            ),
        ),
    ]
