from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0004_caching"),
    ]

    operations = [
        migrations.AddField(
            model_name="sweep",
            name="assumptions",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
    ]
