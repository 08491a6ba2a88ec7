"""The admin's own prices, aliases and currency, and each model's calibration."""

from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from ctxdash.providers.modifiers import EXPLICIT_CACHE
from ctxdash.providers.pricing import Rates, Tariff
from ctxdash.store.models.projects import Project


def _rate_field(name: Any, help_text: Any = "") -> Any:
    return models.DecimalField(
        name,
        max_digits=11,
        decimal_places=6,
        null=True,
        blank=True,
        validators=[MinValueValidator(Decimal(0))],
        help_text=help_text,
    )


class Currency(models.TextChoices):
    USD = "USD", _("US dollars")
    CNY = "CNY", _("Chinese yuan")


class MoneySettings(models.Model):
    """The currency to show, in one row at most. Costs are stored in dollars whatever it says."""

    currency = models.CharField(
        _("show money in"), max_length=3, choices=Currency, default=Currency.USD
    )
    yuan_per_dollar = models.DecimalField(
        max_digits=8,
        decimal_places=4,
        null=True,
        blank=True,
        validators=[MinValueValidator(Decimal("0.01"))],
        help_text=_("For prices in yuan, and for showing it. One rate serves all dates."),
        verbose_name=_("yuan per dollar"),
    )

    class Meta:
        verbose_name = verbose_name_plural = _("currency")

    def __str__(self) -> str:
        return self.get_currency_display()

    def clean(self) -> None:
        prices_in_yuan = ModelPrice.objects.filter(currency=Currency.CNY)
        is_needed = self.currency == Currency.CNY or prices_in_yuan.exists()
        if is_needed and not self.yuan_per_dollar:
            raise ValidationError({"yuan_per_dollar": _("Give the rate.")})

    @classmethod
    def rate(cls) -> Decimal | None:
        return cls.objects.values_list("yuan_per_dollar", flat=True).first()


class ModelPrice(models.Model):
    """The admin's own price or input limit for a model, which wins over the list's."""

    model = models.CharField(
        max_length=500, help_text=_("As it appears in your calls."), verbose_name=_("model")
    )
    valid_from = models.DateField(
        null=True,
        blank=True,
        help_text=_("A UTC date. Leave empty to cover every call."),
        verbose_name=_("valid from"),
    )
    currency = models.CharField(
        max_length=3, choices=Currency, default=Currency.USD, blank=True, verbose_name=_("currency")
    )
    input_rate = _rate_field(_("input"))
    output_rate = _rate_field(_("output"))
    cache_read_rate = _rate_field(_("cache read"), _("Empty means the input price."))
    cache_write_rate = _rate_field(_("cache write"), _("Empty means the input price."))
    cache_write_1h_rate = _rate_field(
        _("cache write for an hour"), _("Empty means the cache write price.")
    )
    explicit_read_rate = _rate_field(
        _("explicit cache read"), _("For Qwen's explicit mode. Empty means the cache read price.")
    )
    input_limit = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=_("The most input tokens that the model takes. Budget % is a share of this."),
        verbose_name=_("input limit"),
    )

    class Meta:
        ordering = ["model", "valid_from"]
        verbose_name = _("model price")
        verbose_name_plural = _("model prices")

    def __str__(self) -> str:
        return self.model

    def clean(self) -> None:
        self.model = self.model.strip().lower()
        rates = (self.input_rate, self.output_rate, self.cache_read_rate, self.cache_write_rate)
        if self.currency == Currency.CNY and not MoneySettings.rate():
            raise ValidationError(_("First set the yuan's rate, under Currency."))
        if not self.tariff() and (not self.input_limit or any(rate is not None for rate in rates)):
            raise ValidationError(
                _("Give both an input and an output price, or only an input limit.")
            )
        same = ModelPrice.objects.filter(model=self.model, valid_from=self.valid_from)
        if same.exclude(pk=self.pk).exists():
            raise ValidationError(_("This model already has a price from that date."))

    def tariff(
        self, yuan_per_dollar: Decimal | None = None, service_tier: str = ""
    ) -> Tariff | None:
        """Returns its rates in dollars, or None if it sets only an input limit."""
        if self.input_rate is None or self.output_rate is None:
            return None
        unit = yuan_per_dollar if self.currency == Currency.CNY and yuan_per_dollar else 1
        is_explicit = service_tier == EXPLICIT_CACHE and self.explicit_read_rate is not None
        read = self.explicit_read_rate if is_explicit else self.cache_read_rate
        write = self.cache_write_rate
        write_1h = self.cache_write_1h_rate
        rates = Rates.of(
            self.input_rate / unit,
            self.output_rate / unit,
            None if read is None else read / unit,
            None if write is None else write / unit,
            None if write_1h is None else write_1h / unit,
        )
        return Tariff(rates)


class ModelAlias(models.Model):
    alias = models.CharField(
        max_length=500,
        unique=True,
        help_text=_("The name in your calls, such as shop-bot."),
        verbose_name=_("alias"),
    )
    model = models.CharField(
        max_length=500,
        help_text=_("The model to price it as, such as gpt-4o."),
        verbose_name=_("model"),
    )

    class Meta:
        ordering = ["alias"]
        verbose_name = _("model alias")
        verbose_name_plural = _("model aliases")

    def __str__(self) -> str:
        return f"{self.alias} → {self.model}"

    def clean(self) -> None:
        self.alias = self.alias.strip().lower()
        self.model = self.model.strip().lower()


class Calibration(models.Model):
    """How a model's reported input compares with our estimate."""

    project = models.ForeignKey(
        Project, models.CASCADE, related_name="calibrations", db_index=False
    )
    model = models.CharField(max_length=500)
    samples = models.JSONField(default=list)  # The latest calls' estimated and reported tokens.
    factor = models.FloatField(default=1)

    class Meta:
        constraints = [models.UniqueConstraint("project", "model", name="one_calibration_a_model")]

    def __str__(self) -> str:
        return self.model
