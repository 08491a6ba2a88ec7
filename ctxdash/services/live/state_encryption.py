"""Encrypts a trimmer's state for storage, as its pins quote the user word for word.

Its key is made from the history that it stands for, which isn't stored. Only a request that
brings the same history can open it, and that is also the only one for which it is valid.
"""

import json
import os
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ctxdash.store.models import Project

_NONCE_BYTES = 12


def seal(project: Project, history_digest: str, value: Any) -> bytes:
    """Encrypts the value as JSON, under a key made from the history."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(project, history_digest).encrypt(nonce, json.dumps(value).encode(), None)


def unseal(project: Project, history_digest: str, sealed: bytes) -> Any:
    """Decrypts a sealed value, or gives None if it was sealed for another history."""
    nonce = sealed[:_NONCE_BYTES]
    ciphertext = sealed[_NONCE_BYTES:]
    try:
        return json.loads(_cipher(project, history_digest).decrypt(nonce, ciphertext, None))
    except InvalidTag:
        return None


def _cipher(project: Project, history_digest: str) -> AESGCM:
    return AESGCM(project.subkey(f"state {history_digest}"))
