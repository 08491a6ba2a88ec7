"""The admin's own rules for a model's prompt cache."""

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

_AT_MOST = MaxValueValidator(10_000_000)


class CacheRule(models.Model):
    """Each field that is filled in wins over the rules that ship."""

    class Kind(models.TextChoices):
        PREFIX = "prefix", _("by prefix, with no marks")
        CACHE_CONTROL = "cache_control", _("at cache_control marks, as Claude does")
        BREAKPOINT = "prompt_cache_breakpoint", _("at breakpoints, as GPT-5.6 does")
        NONE = "none", _("no cache")

    model = models.CharField(
        _("model"), max_length=500, unique=True, help_text=_("As it appears in your calls.")
    )
    kind = models.CharField(
        _("how it caches"),
        max_length=30,
        choices=Kind,
        blank=True,
        help_text=_("Needed for a model whose rules aren't known."),
    )
    minimum = models.PositiveIntegerField(
        _("minimum"),
        null=True,
        blank=True,
        validators=[_AT_MOST],
        help_text=_("The fewest tokens that it caches."),
    )
    step = models.PositiveIntegerField(
        _("step"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1), _AT_MOST],
        help_text=_("A prefix is read in multiples of this many tokens."),
    )
    look_back = models.PositiveIntegerField(
        _("look-back"),
        null=True,
        blank=True,
        validators=[_AT_MOST],
        help_text=_("The blocks before a mark in which an entry is found. 0 means any number."),
    )
    lifetime_minutes = models.PositiveIntegerField(
        _("lifetime in minutes"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1), _AT_MOST],
        help_text=_("How long an unused entry lasts."),
    )
    long_lifetime_minutes = models.PositiveIntegerField(
        _("longer lifetime in minutes"),
        null=True,
        blank=True,
        validators=[_AT_MOST],
        help_text=_("What a mark with the ttl 1h gets. 0 means that it isn't offered."),
    )
    takes_key = models.BooleanField(_("takes prompt_cache_key"), null=True, blank=True)

    class Meta:
        ordering = ["model"]
        verbose_name = _("cache rule")
        verbose_name_plural = _("cache rules")

    def __str__(self) -> str:
        return self.model

    def clean(self) -> None:
        self.model = self.model.strip().lower()
