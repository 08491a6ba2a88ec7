"""Runs the agent loop that docs/strategies.md shows, against a scripted model."""

import json
import re
from pathlib import Path

from openai import OpenAI

from tests.trim.agent.test_agent import history_of, listing
from tests.upstream import calls_a_tool

DOCS = Path(__file__).parents[3] / "docs" / "strategies.md"


def documented_loop():
    examples = re.findall(r"```python\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)
    [example] = [each for each in examples if "def run_agent" in each]
    names = {}
    exec(example, names)
    return names["run_agent"]


def test_the_model_fetches_a_step_that_was_dropped(provider):
    provider.script = [calls_a_tool(f"c{n}", "list", part=n) for n in range(20)]
    provider.script += [calls_a_tool("back", "fetch_step", step=3), "Done."]
    client = OpenAI(base_url=provider.url, api_key="sk-FAKE-123", max_retries=0)

    def run_tool(name, arguments):
        return listing(arguments["part"])[1]

    assert documented_loop()(client, "gpt-4o", history_of([]), [], run_tool) == "Done."
    before, after = provider.requests[-2:]
    assert "entry number 149 of part 2" not in json.dumps(before)
    assert listing(2)[1] in after["messages"][-1]["content"]
