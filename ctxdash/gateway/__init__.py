"""Model traffic: an OpenAI-compatible endpoint that trims, forwards and logs."""
