"""The providers that the gateway forwards to."""

from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from ctxdash.store.models.projects import Project


def _is_http_address(url: str) -> bool:
    if not url.isascii() or " " in url:
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def validate_base_url(url: str) -> None:
    if not _is_http_address(url):
        raise ValidationError(_("Give an address such as https://api.openai.com/v1."))
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValidationError(_("No login or query here: keys belong in the environment."))
    if parts.path.rstrip("/").endswith("/chat/completions"):
        raise ValidationError(_("Leave out /chat/completions."))


class Upstream(models.Model):
    """An OpenAI-compatible provider. Its key stays in the environment."""

    name = models.CharField(max_length=100, unique=True, verbose_name=_("name"))
    base_url = models.CharField(
        _("base URL"),
        max_length=500,
        validators=[validate_base_url],
        help_text=_("Such as https://api.openai.com/v1."),
    )
    key_variable = models.CharField(
        max_length=100,
        blank=True,
        # Or else an admin could send any secret of the server's to a host of their own.
        validators=[
            RegexValidator(
                r"\A[A-Z][A-Z0-9_]*_API_KEY\Z", _("Name a variable that ends in _API_KEY.")
            )
        ],
        help_text=_(
            "The name of the server's environment variable that holds the key, such as "
            "OPENAI_API_KEY; never the key itself. Empty for a server that needs none."
        ),
        verbose_name=_("key variable"),
    )
    model_patterns = models.TextField(
        _("models"),
        blank=True,
        help_text=_(
            "The models that it serves, one a line; * stands for anything. Empty means all."
        ),
    )
    asks_for_usage = models.BooleanField(
        _("ask for usage in streams"),
        default=True,
        help_text=_("Turn off for a server that refuses stream_options."),
    )
    takes_cache_fields = models.BooleanField(
        _("takes cache fields"),
        default=True,
        help_text=_("Turn off for a server that refuses cache marks or prompt_cache_key."),
    )
    project = models.ForeignKey(
        Project,
        models.CASCADE,
        null=True,
        blank=True,
        help_text=_("Empty means every project."),
        verbose_name=_("project"),
    )

    class Meta:
        ordering = ["name"]
        verbose_name = _("upstream")
        verbose_name_plural = _("upstreams")

    def __str__(self) -> str:
        return self.name

    @property
    def can_be_sent_cache_fields(self) -> bool:
        """Whether a policy may add to its requests. Anthropic's own Chat endpoint has no cache."""
        return self.takes_cache_fields and not self.base_url.startswith(
            "https://api.anthropic.com/"
        )

    def serves(self, model: str) -> bool:
        patterns = self.model_patterns.lower().replace(",", " ").split() or ["*"]
        return any(fnmatchcase(model.lower(), pattern) for pattern in patterns)
