"""Follows a project's policy inside the app, and logs its calls. Importable without Django.

`ctxdash.client.langchain` and `ctxdash.client.openai_agents` do so for those frameworks.
"""

from ctxdash.client.call import Call
from ctxdash.client.client import Client

__all__ = ["Call", "Client"]
