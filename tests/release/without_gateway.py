"""Trims in the app itself, and tells ctxdash what was sent."""

import os
import time

import httpx2
from openai import OpenAI

from ctxdash.trim import Policy, trim

openai = OpenAI()
ctxdash = httpx2.Client(
    base_url=os.environ["CTXDASH_URL"] + "/api/v1",
    headers={"Authorization": "Bearer " + os.environ["CTXDASH_KEY"]},
)
states: dict[str, dict] = {}  # Keep these with your conversations.


def reply(conversation_id: str, history: list[dict], model: str = "gpt-4o") -> str:
    active = ctxdash.get("/policy", params={"conversation_id": conversation_id}).json()
    policy = Policy.from_dict(active) if active["side"] == "policy" else Policy("full")
    result = trim(history, policy, states.get(conversation_id), model=model)
    states[conversation_id] = result.state

    request, start = {"model": model, "messages": result.messages}, time.time()
    response = openai.chat.completions.create(**request)
    record = {
        "conversation_id": conversation_id,
        "timestamp": start,
        "latency_ms": 1000 * (time.time() - start),
        "request": request,
        "response": response.model_dump(),
        "trim": {
            "side": active["side"],
            "version": active["version"],
            "tokens_before": result.tokens_before,
            "history": history,  # Optional: with it, the tuner can try other policies.
        },
    }
    ctxdash.post("/calls", json=record).raise_for_status()
    return response.choices[0].message.content
