"""Describes the public library of the ctxdash on the import path. As a script, it prints that."""

import dataclasses
import inspect
import json
from datetime import UTC, datetime, timedelta

import ctxdash.trim
from ctxdash.trim import STRATEGIES, Policy, PolicyError, Result, trim

SAVED_AT, LAST_TURN = 9, 13
_NEW_TASK_AT = 4
_START = datetime(2026, 3, 1, 12, tzinfo=UTC)
_TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]
_LINES = [
    "Please move order ORD-{n} to the Leeds depot. I am allergic to peanuts.",
    "我的订单号是 ORD-{n}，预算不能超过 {n} 元。",
    "Where is parcel PKG-{n} today? It has the blue ribbon.",
]
_CASES = {
    "full": {"policy": {"strategy": "full"}},
    "window": {"policy": {"strategy": "window", "max_turns": 3, "max_messages": 10}},
    "budget": {"policy": {"strategy": "budget", "budget_pct": 60}},
    "summary": {"policy": {"strategy": "summary", "max_turns": 2, "summary_at": 4}},
    "summary by the app": {
        "policy": {"strategy": "summary", "max_turns": 2, "summary_at": 4},
        "summarizes": True,
    },
    "selective": {"policy": {"strategy": "selective", "max_turns": 1, "top_k": 2}},
    "selective by meaning and age": {
        "policy": {"strategy": "selective", "max_turns": 1, "top_k": 2, "max_age_minutes": 6},
        "embeds": True,
    },
    "layered": {
        "policy": {"strategy": "layered", "max_turns": 1, "summary_at": 3, "pin_patterns": ["blue"]}
    },
    "layered in Anthropic's form": {
        "policy": {"strategy": "layered", "max_turns": 1, "summary_at": 3},
        "form": "anthropic",
    },
}


def parameters(function):
    """Lists a function's parameters in order, each with how it is passed and its default."""
    return [
        {
            "name": each.name,
            "is_positional": each.kind != each.KEYWORD_ONLY,
            "is_named": each.kind != each.POSITIONAL_ONLY,
            "default": "required" if each.default is each.empty else repr(each.default),
        }
        for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    functions = [trim, Policy, Policy.from_dict, Policy.as_dict, PolicyError, Result]
    return {function.__qualname__: parameters(function) for function in functions}


def play(case, turns, state):
    """Trims each turn in order. Returns what was sent at each, and the last state."""
    sent = []
    for turn in turns:
        history = _history(turn, case.get("form"))
        result = trim(
            history,
            Policy(**case["policy"]),
            state,
            _TOOLS,
            summarize=_summarize if case.get("summarizes") else None,
            embed=_embed if case.get("embeds") else None,
            input_limit=1000 if case["policy"]["strategy"] == "budget" else None,
            task_finished=turn == _NEW_TASK_AT,
            now=_START + timedelta(minutes=turn),
            correction=1.1,
        )
        state = json.loads(json.dumps(result.state))
        sent.append(
            {
                # A number stands for that message of the history, sent as it is.
                "messages": [history.index(m) if m in history else m for m in result.messages],
                "tokens_before": result.tokens_before,
                "tokens_after": result.tokens_after,
                "over_budget": result.over_budget,
            }
        )
    return sent, state


def _history(turns, form):
    messages = [] if form == "anthropic" else [{"role": "system", "content": "Be brief."}]
    for turn in range(1, turns + 1):
        number = 7700 + turn
        messages.append({"role": "user", "content": _LINES[turn % 3].format(n=number)})
        if turn == turns:
            break
        if turn % 3 == 2:
            messages += _tool_step(number, form)
        reply = f"That is booked as REF-{number}. " + "There is nothing more to do for now. " * 4
        messages.append({"role": "assistant", "content": reply})
    return messages


def _tool_step(number, form):
    call_id = f"call_{number}"
    found = json.dumps({"tracking": f"TRK-{number}", "status": "shipped", "fee": 12.5})
    if form == "anthropic":
        use = {"type": "tool_use", "id": call_id, "name": "lookup", "input": {}}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": found}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    call = {"id": call_id, "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": found},
    ]


def _summarize(previous, messages):
    return f"{previous} Then came {len(messages)} messages."


def _embed(texts):
    return [[text.count(letter) + 1 for letter in "aeo7的"] for text in texts]


def describe():
    cases = {}
    for name, case in _CASES.items():
        _, state = play(case, range(1, SAVED_AT + 1), None)
        sent, _ = play(case, range(SAVED_AT + 1, LAST_TURN + 1), state)
        cases[name] = case | {"state": state, "sent": sent}
    return {
        "names": ctxdash.trim.__all__,
        "strategies": STRATEGIES,
        "signatures": signatures(),
        "default_policy": Policy().as_dict(),
        "result_fields": [field.name for field in dataclasses.fields(Result)],
        "cases": cases,
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
