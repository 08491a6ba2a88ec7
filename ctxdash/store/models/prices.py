from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models

from ctxdash.pricing import Rates, Tariff


def _rate(name: str, help_text: str = "") -> Any:
    return models.DecimalField(
        name,
        max_digits=11,
        decimal_places=6,
        null=True,
        blank=True,
        validators=[MinValueValidator(Decimal(0))],
        help_text=help_text,
    )


class ModelPrice(models.Model):
    """The admin's own price or input limit for a model, which wins over the list's."""

    model = models.CharField(max_length=500, help_text="As it appears in your calls.")
    valid_from = models.DateField(
        null=True, blank=True, help_text="A UTC date. Leave empty to cover every call."
    )
    input_rate = _rate("input")
    output_rate = _rate("output")
    cache_read_rate = _rate("cache read", "Empty means the input price.")
    cache_write_rate = _rate("cache write", "Empty means the input price.")
    input_limit = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="The most input tokens that the model takes. Budget % is a share of this.",
    )

    class Meta:
        ordering = ["model", "valid_from"]

    def __str__(self) -> str:
        return self.model

    def clean(self) -> None:
        self.model = self.model.strip().lower()
        rates = (self.input_rate, self.output_rate, self.cache_read_rate, self.cache_write_rate)
        if not self.tariff and (not self.input_limit or any(rate is not None for rate in rates)):
            raise ValidationError("Give both an input and an output price, or only an input limit.")
        same = ModelPrice.objects.filter(model=self.model, valid_from=self.valid_from)
        if same.exclude(pk=self.pk).exists():
            raise ValidationError("This model already has a price from that date.")

    @property
    def tariff(self) -> Tariff | None:
        if self.input_rate is None or self.output_rate is None:
            return None
        cache_rates = (self.cache_read_rate, self.cache_write_rate)
        return Tariff(Rates.of(self.input_rate, self.output_rate, *cache_rates))


class ModelAlias(models.Model):
    alias = models.CharField(
        max_length=500, unique=True, help_text="The name in your calls, such as shop-bot."
    )
    model = models.CharField(max_length=500, help_text="The model to price it as, such as gpt-4o.")

    class Meta:
        ordering = ["alias"]
        verbose_name_plural = "model aliases"

    def __str__(self) -> str:
        return f"{self.alias} → {self.model}"

    def clean(self) -> None:
        self.alias, self.model = self.alias.strip().lower(), self.model.strip().lower()
