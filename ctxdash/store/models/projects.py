import hashlib
import re
import secrets
from functools import cached_property

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.crypto import salted_hmac


def new_salt() -> str:
    return secrets.token_hex(16)


def validate_patterns(text: str) -> None:
    for pattern in text.splitlines():
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise ValidationError(f"{pattern!r} is not a regular expression: {error}.") from None


class Project(models.Model):
    name = models.CharField(max_length=100, unique=True)
    keep_text = models.BooleanField(
        default=False,
        help_text="Store the text of new messages, with secrets and personal details redacted. "
        "When off, only sizes, roles and keyed hashes are stored; text stored earlier stays.",
    )
    redaction_patterns = models.TextField(
        "patterns to redact",
        blank=True,
        validators=[validate_patterns],
        help_text="Regular expressions, one a line, besides the built-in ones. What matches is "
        "replaced before text is stored, summarised or embedded.",
    )
    long_system_prompt = models.PositiveIntegerField(
        default=2000,
        blank=True,
        help_text="The tokens past which an uncached system prompt is a finding.",
    )
    synthetic = models.BooleanField(default=False, editable=False)
    salt = models.CharField(max_length=32, default=new_salt, editable=False)
    revision = models.PositiveIntegerField(default=0, editable=False)  # Rises when old rows change.
    stamp = models.CharField(max_length=32, default=new_salt, editable=False)  # See store.stamps.
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    def clean(self) -> None:
        self.long_system_prompt = self.long_system_prompt or 2000

    @property
    def private_patterns(self) -> list[str]:
        return [line for line in self.redaction_patterns.splitlines() if line.strip()]

    def subkey(self, purpose: str) -> bytes:
        return hashlib.blake2b(purpose.encode(), key=self._digest_key, digest_size=32).digest()

    def digest(self, content: bytes) -> str:
        """Keyed by SECRET_KEY too, so that the database alone can't confirm a guessed message."""
        return hashlib.blake2b(content, key=self._digest_key, digest_size=12).hexdigest()

    def fact_digest(self, key: str) -> str:
        """Short, as a conversation can hold thousands, and they are compared only within one."""
        return self.digest(key.encode(errors="replace"))[:10]

    def call_key(self, identity: bytes) -> str:
        """Not keyed by SECRET_KEY: a restored database must still know its calls."""
        return hashlib.blake2b(identity, key=self.salt.encode(), digest_size=12).hexdigest()

    @cached_property
    def _digest_key(self) -> bytes:
        return salted_hmac("ctxdash.digest", self.salt, algorithm="sha256").digest()


class ApiKey(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=100, blank=True, help_text="What uses this key.")
    prefix = models.CharField("starts with", max_length=12, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.prefix}…"
