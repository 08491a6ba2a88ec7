"""The trimmers that agent_frontier.py plays, each made anew for a run, given its model.

Each imports its own package, so the peers can be played from a virtual environment of theirs.
"""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agent_sessions import Message
from agent_yardstick import Trimmer


def keep_peers_local(folder: Path) -> None:
    """Turns off the peers' telemetry and downloads, and has them write only in `folder`."""
    os.environ.update(
        DO_NOT_TRACK="1",
        HF_HUB_OFFLINE="1",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        HEADROOM_TELEMETRY="off",
        HEADROOM_BEACON="off",
        HEADROOM_OFFLINE="1",
        HEADROOM_WORKSPACE_DIR=str(folder / "headroom"),
        DISTIL_HOME=str(folder / "distil"),
    )


def full_history(model: str) -> Trimmer:
    return lambda history: history


def task_and_latest_step(model: str) -> Trimmer:
    """The least that an agent could be sent."""

    def trimmer(history: list[Message]) -> list[Message]:
        steps = [at for at, message in enumerate(history) if message["role"] == "assistant"]
        return history[: steps[0]] + history[steps[-1] :] if steps else history

    return trimmer


def ctxdash(fields: dict[str, Any], model: str) -> Trimmer:
    from ctxdash.trim import Policy, trim

    policy = Policy(**fields)
    now = datetime.now(UTC)  # The clock stands still, as the yardstick's cache never expires.
    state = None

    def trimmer(history: list[Message]) -> list[Message]:
        nonlocal state
        result = trim(history, policy, state, model=model, now=now)
        state = result.state
        return result.messages

    return trimmer


def headroom(model: str) -> Trimmer:
    from headroom import compress

    return lambda history: compress(history, model=model, kompress_model="disabled").messages


def distil(model: str) -> Trimmer:
    from distil import compress_messages

    return lambda history: compress_messages(history).messages


def distil_proxy_adapter(model: str) -> Trimmer:
    """The function that distil's proxy applies to a Chat Completions request."""
    from distil.adapters.openai import compress_chat_completions

    return lambda history: compress_chat_completions(history, persist=False)[0]
