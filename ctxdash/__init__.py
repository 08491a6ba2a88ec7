"""The cost and quality of LLM conversations. `ctxdash.trim` imports without Django."""

__version__ = "0.2.0"
