from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0007_rehearsals"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="pieces",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="policyversion",
            name="keep_steps",
            field=models.PositiveIntegerField(
                default=4,
                help_text="The latest steps, which a cut leaves word for word. A step is an assistant message with its results.",
                verbose_name="KEEP_STEPS",
            ),
        ),
        migrations.AddField(
            model_name="policyversion",
            name="working_set_steps",
            field=models.PositiveIntegerField(
                default=32,
                help_text="About how many steps the code that the agent read stays in the prompt. Its own code, and files that it goes on naming, stay longer; listings and logs go sooner.",
                verbose_name="WORKING_SET_STEPS",
            ),
        ),
        migrations.AddField(
            model_name="projectpolicy",
            name="keep_steps",
            field=models.PositiveIntegerField(
                default=4,
                help_text="The latest steps, which a cut leaves word for word. A step is an assistant message with its results.",
                verbose_name="KEEP_STEPS",
            ),
        ),
        migrations.AddField(
            model_name="projectpolicy",
            name="working_set_steps",
            field=models.PositiveIntegerField(
                default=32,
                help_text="About how many steps the code that the agent read stays in the prompt. Its own code, and files that it goes on naming, stay longer; listings and logs go sooner.",
                verbose_name="WORKING_SET_STEPS",
            ),
        ),
    ]
