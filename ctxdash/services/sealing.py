"""Encrypts for storage what quotes the user word for word, such as a trimmer's state.

The key is made from a secret that isn't stored with it. A state's is the history that it stands
for: only a request that brings the same history can open it, and only for that is it valid.
"""

import json
import os
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ctxdash.store.models import Project

_NONCE_BYTES = 12


def seal(project: Project, secret: str, value: Any) -> bytes:
    """Encrypts the value as JSON, under a key made from the secret."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(project, secret).encrypt(nonce, json.dumps(value).encode(), None)


def unseal(project: Project, secret: str, sealed: bytes) -> Any:
    """Decrypts a sealed value, or gives None if it was sealed under another secret."""
    nonce = sealed[:_NONCE_BYTES]
    ciphertext = sealed[_NONCE_BYTES:]
    try:
        return json.loads(_cipher(project, secret).decrypt(nonce, ciphertext, None))
    except InvalidTag:
        return None


def _cipher(project: Project, secret: str) -> AESGCM:
    return AESGCM(project.subkey(f"state {secret}"))
