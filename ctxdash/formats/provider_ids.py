"""Tells a provider's id that stands for one call from one that several may share."""

# Ollama draws one of a thousand numbers, some relays give every reply one word, and scrubbed
# recordings have a run of zeros.
_RANDOM_LENGTH = 20
_RANDOM_CHARACTERS = 11


def looks_random(provider_id: str) -> bool:
    return len(provider_id) >= _RANDOM_LENGTH and len(set(provider_id)) >= _RANDOM_CHARACTERS
