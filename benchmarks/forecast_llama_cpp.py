"""Is replay's forecast within 5 points of the bill on llama.cpp's real prompt cache?

    llama-server -m MODEL.gguf --host 127.0.0.1 --port 8080 -c 8192 -np 1 --cache-ram 0 --jinja
    python benchmarks/forecast_llama_cpp.py --url http://127.0.0.1:8080/v1

One invented chat goes through the gateway with full history, and then under each policy. The model
writes the replies. The server caches only its last prompt, so it must have no other client. It
charges nothing, so the bill is its own counts of tokens at the prices below. Exits with 1 if a
forecast is off by more than 5 points once the admin has described the cache. The forecast from
the log alone, with the cache's rules unknown, is shown with its range.
"""

import argparse
import random
import secrets
import sys
from pathlib import Path

import httpx2

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.forecast import prose
from tests.forecast.gateway import CallFailed, Gateway, Project, gateway_to, new_project, replay
from tests.forecast.results import HEADING, Result, forecast_of, summary
from tests.forecast.scratch import set_up_django

# Dollars for a million tokens, in the proportions of a hosted model.
INPUT_PRICE = 1
CACHE_READ_PRICE = 0.1
OUTPUT_PRICE = 4
REPLY_TOKENS = 24

POLICIES = {
    "window": ["--strategy", "window", "--max-turns", "3"],
    "summary": ["--strategy", "summary", "--max-turns", "2", "--summary-at", "6"],
    "layered": ["--strategy", "layered", "--max-turns", "2", "--summary-at", "5"],
}


def model_served_at(url: str) -> str:
    response = httpx2.get(f"{url.rstrip('/')}/models")
    return response.raise_for_status().json()["data"][0]["id"]


def add_price(model: str) -> None:
    from ctxdash.store.models import ModelPrice

    ModelPrice.objects.create(
        model=model.lower(),
        input_rate=INPUT_PRICE,
        cache_read_rate=str(CACHE_READ_PRICE),
        output_rate=OUTPUT_PRICE,
    )


def forecast_with_rules(log: Project, flags: list[str], model: str) -> float:
    """Forecasts as after an admin has said that the server caches any prefix, however short."""
    from ctxdash.store.models import CacheRule

    rule = CacheRule.objects.create(model=model.lower(), kind="prefix", minimum=1)
    forecast = forecast_of(replay(log, flags))
    rule.delete()
    return forecast


def forecast_without_rules(log: Project, flags: list[str]) -> str:
    report = replay(log, flags)
    text = f"rules unknown: {forecast_of(report):.1f}%"
    if ends := report["cost_range"]:
        low, high = (
            100 * ends[end] / report["before"]["cost_usd"] for end in ("low_usd", "high_usd")
        )
        text += f" ({low:.1f} to {high:.1f})"
    return text


def play(gateway: Gateway, project: Project, options: argparse.Namespace) -> float:
    """Holds the chat, and returns its bill in dollars."""
    rng = random.Random(1)
    # A different opening keeps this run from reading what the last one left in the cache.
    opening = f"{secrets.randbelow(10**6):06} is your number at a freight company's help desk."
    rules = prose.paragraph(rng, options.system_words)
    messages = [{"role": "system", "content": f"{opening} {rules}"}]
    settings = {"model": options.model, "max_tokens": REPLY_TOKENS, "temperature": 0}
    bill = 0.0
    for turn in range(options.turns):
        topic = rng.choice(prose.TOPICS)
        question = prose.question(rng, topic, prose.reference(rng) if turn % 4 == 0 else None)
        messages.append({"role": "user", "content": f"{prose.paragraph(rng, 30)} {question}"})
        answer = gateway.send(project, "chat", {**settings, "messages": messages})
        messages.append(
            {"role": "assistant", "content": answer["choices"][0]["message"]["content"]}
        )
        # From the server's timings, where ctxdash reads its usage.
        timings = answer["timings"]
        bill += timings["prompt_n"] * INPUT_PRICE
        bill += timings["cache_n"] * CACHE_READ_PRICE
        bill += timings["predicted_n"] * OUTPUT_PRICE
    return bill / 1e6


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--url", required=True, help="the server's base URL, ending in /v1")
    parser.add_argument("--strategy", nargs="+", choices=POLICIES, default=list(POLICIES))
    parser.add_argument("--turns", type=int, default=15, choices=range(1, 51), metavar="N")
    parser.add_argument("--system-words", type=int, default=300, metavar="N")
    return parser.parse_args()


def compare(gateway: Gateway, options: argparse.Namespace) -> list[Result]:
    log = new_project(["--strategy", "full"])
    full_bill = play(gateway, log, options)
    logged_bill = replay(log, ["--strategy", "full"])["before"]["cost_usd"]
    print(f"Full history: ${full_bill:.6f} by the server's counts, ${logged_bill:.6f} as logged.\n")
    print(HEADING, flush=True)
    results = []
    for strategy in options.strategy:
        flags = POLICIES[strategy]
        bill = play(gateway, new_project(flags), options)
        forecast = forecast_with_rules(log, flags, options.model)
        results.append(Result(strategy, forecast, 100 * bill / full_bill))
        print(f"{results[-1]}   {forecast_without_rules(log, flags)}", flush=True)
    return results


def main() -> None:
    options = read_options()
    set_up_django()
    try:
        options.model = model_served_at(options.url)
        add_price(options.model)
        with gateway_to(options.url) as gateway:
            results = compare(gateway, options)
    except (CallFailed, httpx2.HTTPError) as failure:
        sys.exit(f"A call failed: {failure}")
    print(f"\n{summary(results)}")
    if not all(result.holds for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
