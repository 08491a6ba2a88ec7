"""The providers that the gateway forwards to."""

from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from ctxdash.providers.apis import Api
from ctxdash.providers.client import is_anthropics
from ctxdash.store.models.projects import Project

API_NAMES = {
    Api.CHAT: "Chat Completions",
    Api.RESPONSES: "Responses",
    Api.MESSAGES: "Anthropic Messages",
    Api.EMBEDDINGS: "Embeddings",
}
_ROUTES = (
    "/chat/completions",
    "/completions",
    "/responses",
    "/messages/count_tokens",
    "/messages",
    "/embeddings",
)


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
    for route in _ROUTES:
        if parts.path.rstrip("/").endswith(route):
            raise ValidationError(_("Leave out {0}.").format(route))


def usual_apis(url: str) -> set[Api]:
    """Guesses the APIs that a provider speaks from its base URL."""
    if is_anthropics(url):
        return {Api.CHAT, Api.MESSAGES}
    if "anthropic" in urlsplit(url).path.split("/"):  # As at DeepSeek, Moonshot and Azure.
        return {Api.MESSAGES}
    return {Api.CHAT, Api.RESPONSES, Api.EMBEDDINGS}


class Upstream(models.Model):
    """A provider, and the APIs that it speaks. Its key stays in the environment."""

    name = models.CharField(max_length=100, unique=True, verbose_name=_("name"))
    base_url = models.CharField(
        _("base URL"),
        max_length=500,
        validators=[validate_base_url],
        help_text=_("Such as https://api.openai.com/v1 or https://api.anthropic.com."),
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
    speaks_chat = models.BooleanField(API_NAMES[Api.CHAT], default=False)
    speaks_responses = models.BooleanField(API_NAMES[Api.RESPONSES], default=False)
    speaks_messages = models.BooleanField(API_NAMES[Api.MESSAGES], default=False)
    speaks_embeddings = models.BooleanField(API_NAMES[Api.EMBEDDINGS], default=False)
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

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Saves it; if it has no API ticked, with the usual ones for its address."""
        if not self.apis:
            self.apis = usual_apis(self.base_url)
        super().save(*args, **kwargs)

    @property
    def apis(self) -> set[Api]:
        return {api for api in Api if self.speaks(api)}

    @apis.setter
    def apis(self, apis: set[Api]) -> None:
        for api in Api:
            setattr(self, f"speaks_{api}", api in apis)

    def speaks(self, api: Api) -> bool:
        return bool(getattr(self, f"speaks_{api}"))

    def can_be_sent_cache_fields(self, api: Api) -> bool:
        """Whether a policy may add to its requests. Anthropic's own Chat endpoint has no cache."""
        if api == Api.CHAT and is_anthropics(self.base_url):
            return False
        return self.takes_cache_fields

    @property
    def patterns(self) -> list[str]:
        return self.model_patterns.replace(",", " ").split() or ["*"]

    def serves(self, model: str) -> bool:
        return any(fnmatchcase(model.lower(), pattern.lower()) for pattern in self.patterns)
