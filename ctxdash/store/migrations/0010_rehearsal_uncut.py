from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0009_copied_lines"),
    ]

    operations = [
        migrations.AddField(
            model_name="rehearsal",
            name="uncut",
            field=models.PositiveIntegerField(default=0),
        ),
    ]
