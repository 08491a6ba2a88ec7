"""Embeds stored text, each message once, so that a replay ranks as live traffic would."""

from ctxdash.embeddings import configured_embedder, configured_model, embed_compactly
from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.messages import Kind
from ctxdash.store.models import Conversation, Message

_TEXTS_AT_A_TIME = 80


class Embedder:
    """Embeds kept text, which is redacted. It gives up at the first failure, and says so in `fault`."""

    def __init__(self) -> None:
        self._embed = configured_embedder()
        self.fault = ""

    def embed(self, conversation: Conversation) -> None:
        if self._embed is None or self.fault:
            return
        missing = conversation.messages.exclude(text=None).exclude(kind=Kind.SYSTEM)
        rows = list(
            missing.exclude(embedding_model=configured_model()).only("conversation", "text")
        )
        texts = [row.text or "" for row in rows]
        try:
            vectors = embed_compactly(self._embed, texts, _TEXTS_AT_A_TIME)
        except Exception as error:
            self.fault = gettext_noop(
                "Embedding failed (%(error)s), so selective ranks by words alone."
            ) % {"error": type(error).__name__}
            return
        for row, vector in zip(rows, vectors, strict=True):
            row.embedding = vector
            row.embedding_model = configured_model()
        # Retention may have taken the text meanwhile.
        Message.objects.exclude(text=None).bulk_update(
            rows, ["embedding", "embedding_model"], batch_size=100
        )
