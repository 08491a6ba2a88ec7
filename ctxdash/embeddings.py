"""Embeddings, from an OpenAI-compatible endpoint or from fastembed on this machine."""

import math
import os
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

Embed = Callable[[list[str]], Sequence[Sequence[float]]]

_BATCH = 10  # Texts in a call: the most that Qwen takes.
_CALLS_AT_ONCE = 4
_TOO_MANY = (400, 413, 422)  # The statuses with which a batch is refused for its size.
_LONGEST_TEXT = 2000  # Characters: within every model's limit, and enough to tell the subject.
_TIMEOUT_SECONDS = 30


def configured_model() -> str:
    return os.environ.get("CTXDASH_EMBEDDING_MODEL", "").strip()


def configured_embedder() -> Embed | None:
    """Returns a function for `trim(embed=...)`, or None if no model is configured.

    With no CTXDASH_EMBEDDING_URL, the model is fastembed's.
    """
    if not (model := configured_model()):
        return None
    if url := os.environ.get("CTXDASH_EMBEDDING_URL"):
        return _endpoint_embedder(url, model, os.environ.get("CTXDASH_EMBEDDING_API_KEY") or "none")
    return lambda texts: list(_local_model(model).embed(texts))


def embed_compactly(embed: Embed, texts: list[str], at_a_time: int = _BATCH) -> list[bytes]:
    """Embeds texts at a byte a dimension, which loses next to nothing in a ranking.

    The configured embedder takes any number at a time; an app's own may not.
    """
    packed = []
    for at in range(0, len(texts), at_a_time):
        batch = [text[:_LONGEST_TEXT] or " " for text in texts[at : at + at_a_time]]
        for _text, vector in zip(batch, embed(batch), strict=True):
            largest = max(map(abs, vector)) or 1
            packed.append(array("b", (round(127 * float(x / largest)) for x in vector)).tobytes())
    return packed


def unit_vector(packed: bytes) -> list[float]:
    """Unpacks a vector from `embed_compactly`, scaled to a length of 1."""
    vector = array("b", packed)
    length = math.hypot(*vector) or 1
    return [x / length for x in vector]


class _EndpointEmbedder:
    """Embeds any number of texts, in calls as small as the endpoint turns out to need."""

    def __init__(self, url: str, model: str, key: str) -> None:
        from openai import OpenAI  # Takes a second to import, and most runs never need it.

        self._embeddings = OpenAI(base_url=url, api_key=key, timeout=_TIMEOUT_SECONDS).embeddings
        self._model = model
        self._batch = _BATCH

    def __call__(self, texts: list[str]) -> list[list[float]]:
        size = self._batch
        batches = [texts[at : at + size] for at in range(0, len(texts), size)]
        with ThreadPoolExecutor(_CALLS_AT_ONCE) as threads:
            return [vector for batch in threads.map(self._embed, batches) for vector in batch]

    def _embed(self, texts: list[str]) -> list[list[float]]:
        """Halves a batch that is refused: each provider words its limit in its own way."""
        from openai import APIStatusError

        try:
            answer = self._embeddings.create(
                model=self._model, input=texts, encoding_format="float"
            )
        except APIStatusError as error:
            if error.status_code not in _TOO_MANY or len(texts) == 1:
                raise
            half = math.ceil(len(texts) / 2)
            vectors = self._embed(texts[:half]) + self._embed(texts[half:])
            self._batch = min(self._batch, half)
            return vectors
        return [row.embedding for row in sorted(answer.data, key=lambda row: row.index)]


@cache
def _endpoint_embedder(url: str, model: str, key: str) -> Embed:
    return _EndpointEmbedder(url, model, key)


@cache
def _local_model(name: str) -> Any:
    """Loads a model that fastembed lists, or any ONNX sentence transformer on Hugging Face."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    listed = {model["model"].lower() for model in TextEmbedding.list_supported_models()}
    if name.lower() not in listed:
        TextEmbedding.add_custom_model(
            name,
            PoolingType.MEAN,
            True,  # Normalises the vectors.
            ModelSource(hf=name),
            dim=0,
            model_file="onnx/model_quantized.onnx",
        )
    return TextEmbedding(name)
