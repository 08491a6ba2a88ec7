"""Projects, their API keys, and the record of their erasures."""

import hashlib
import re
import secrets
from functools import cached_property

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext_lazy as _

KEY_PREFIX_LENGTH = 12
_BUILT_IN_SUMMARISER = "built-in"
_DAYS = [MinValueValidator(1), MaxValueValidator(36_500)]


def new_salt() -> str:
    return secrets.token_hex(16)


def validate_patterns(text: str) -> None:
    for pattern in text.splitlines():
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise ValidationError(
                _("{0} is not a regular expression: {1}.").format(repr(pattern), error)
            ) from None


class Project(models.Model):
    name = models.CharField(max_length=100, unique=True, verbose_name=_("name"))
    keep_text = models.BooleanField(
        default=False,
        help_text=_(
            "Store the text of new messages, with secrets and personal details redacted. When "
            "off, only sizes, roles and keyed hashes are stored; text stored earlier stays."
        ),
        verbose_name=_("keep text"),
    )
    redaction_patterns = models.TextField(
        _("patterns to redact"),
        blank=True,
        validators=[validate_patterns],
        help_text=_(
            "Regular expressions, one a line, besides the built-in ones. What matches is replaced"
            " before text is stored, summarised or embedded."
        ),
    )
    tag_keys = models.TextField(
        _("metadata to tag by"),
        blank=True,
        default="",
        help_text=_(
            "Keys of your metadata, or names of span attributes, one a line. A new call that has "
            "one gets the tag KEY:VALUE, even if the value is an e-mail address."
        ),
    )
    long_system_prompt = models.PositiveIntegerField(
        default=2000,
        blank=True,
        help_text=_("The tokens past which an uncached system prompt is a finding."),
        verbose_name=_("long system prompt"),
    )
    own_summary_model = models.CharField(
        _("summary model"),
        max_length=200,
        blank=True,
        help_text=_(
            "The model that writes this project's summaries, or built-in for the free built-in "
            "summariser. Empty means CTXDASH_SUMMARY_MODEL, or built-in if that isn't set."
        ),
    )
    text_days = models.PositiveIntegerField(
        _("days to keep text"),
        null=True,
        blank=True,
        validators=_DAYS,
        help_text=_(
            "Then messages' text, summaries and embeddings are removed. Empty means for ever."
        ),
    )
    detail_days = models.PositiveIntegerField(
        _("days to keep detail"),
        null=True,
        blank=True,
        validators=_DAYS,
        help_text=_(
            "After its last call, a conversation is then removed; daily totals stay. Empty means "
            "for ever."
        ),
    )
    pruned_until = models.DateTimeField(null=True, editable=False)  # The latest call so removed.
    sources = models.JSONField(default=list, editable=False)  # Each Source that calls came by.
    synthetic = models.BooleanField(default=False, editable=False)
    salt = models.CharField(max_length=32, default=new_salt, editable=False)
    revision = models.PositiveIntegerField(default=0, editable=False)  # Rises when old rows change.
    # See store.config_version.
    config_version = models.CharField(
        max_length=32, default=new_salt, editable=False, db_column="stamp"
    )
    created_at = models.DateTimeField(auto_now_add=True, verbose_name=_("created at"))

    class Meta:
        ordering = ["name"]
        verbose_name = _("project")
        verbose_name_plural = _("projects")

    def __str__(self) -> str:
        return _("{0} (synthetic)").format(self.name) if self.synthetic else self.name

    def clean(self) -> None:
        self.long_system_prompt = self.long_system_prompt or 2000
        if self.text_days and self.detail_days and self.text_days > self.detail_days:
            raise ValidationError(
                {"text_days": _("Text can't outlast the detail that it belongs to.")}
            )

    @property
    def summary_model(self) -> str:
        """The model that writes its summaries; empty for the built-in summariser."""
        if self.own_summary_model.lower() == _BUILT_IN_SUMMARISER:
            return ""
        return self.own_summary_model or str(settings.SUMMARY_MODEL)

    @property
    def private_patterns(self) -> list[str]:
        return [line for line in self.redaction_patterns.splitlines() if line.strip()]

    def subkey(self, purpose: str) -> bytes:
        """Derives a secret key of this project's for one purpose."""
        return hashlib.blake2b(purpose.encode(), key=self._digest_key, digest_size=32).digest()

    def digest(self, content: bytes) -> str:
        """Hashes content, such as a message, for this project.

        It is keyed by SECRET_KEY too, so that the database alone can't confirm a guessed message.
        """
        return hashlib.blake2b(content, key=self._digest_key, digest_size=12).hexdigest()

    def fact_digest(self, key: str) -> str:
        """Hashes a fact.

        The hash is short, as a conversation can hold thousands, and they are compared only within
        one.
        """
        return self.digest(key.encode(errors="replace"))[:10]

    def call_key(self, identity: bytes) -> str:
        """Hashes a call's identity into the key that it is stored under.

        It is not keyed by SECRET_KEY: a restored database must still know its calls.
        """
        return hashlib.blake2b(identity, key=self.salt.encode(), digest_size=12).hexdigest()

    @cached_property
    def _digest_key(self) -> bytes:
        return salted_hmac("ctxdash.digest", self.salt, algorithm="sha256").digest()


class ApiKey(models.Model):
    project = models.ForeignKey(
        Project, models.CASCADE, related_name="keys", verbose_name=_("project")
    )
    name = models.CharField(
        max_length=100, blank=True, help_text=_("What uses this key."), verbose_name=_("name")
    )
    prefix = models.CharField(_("starts with"), max_length=KEY_PREFIX_LENGTH, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True, verbose_name=_("created at"))

    class Meta:
        verbose_name = _("API key")
        verbose_name_plural = _("API keys")

    def __str__(self) -> str:
        return f"{self.prefix}…"


class Erasure(models.Model):
    """Keeps work that began before an erasure from bringing back what it removed."""

    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="erasures")
    digest = models.CharField(max_length=24, blank=True)  # Of a conversation's name, or a user's.
    at = models.DateTimeField(auto_now_add=True)
    is_scrubbed = models.BooleanField(default=False)  # From the database's free space.

    def __str__(self) -> str:
        return f"Erasure {self.pk}"
