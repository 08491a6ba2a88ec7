import os
import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT

SECTION = (
    (ROOT / "docs/connecting.md").read_text("utf-8").split("## In your app")[1].split("\n## ")[0]
)
SNIPPETS = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
NO_DJANGO = "\nimport sys; assert 'django' not in sys.modules"


@pytest.mark.parametrize("snippet", SNIPPETS, ids=["langchain", "agents", "plain"])
def test_a_snippet_runs_without_django_and_its_call_is_logged_at_exit(dashboard, stand_in, snippet):
    environment = os.environ | {"CTXDASH_URL": dashboard.url, "CTXDASH_KEY": dashboard.key}
    command = [sys.executable, "-c", snippet + NO_DJANGO]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    [call] = dashboard.calls()
    assert (call.conversation.name, call.model, call.status) == ("chat-1", "gpt-4o", "ok")


def test_the_client_needs_no_framework():
    code = "import sys, ctxdash.client; print({'agents', 'langchain_core'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
