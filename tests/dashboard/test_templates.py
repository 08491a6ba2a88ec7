import re

import pytest
from django.template.loader import get_template, render_to_string
from django.utils import translation

from tests.conftest import ROOT

FOLDER = ROOT / "templates"
NAMES = sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.html"))
LONGEST_LINE = 120
# Django can't read a tag that spans lines.
ONE_SENTENCE = re.compile(r'\{\{ _\("[^"]+"\) \}\}|\{% say _\("[^"]+"\)[^{}]* %\}')


@pytest.mark.parametrize("name", NAMES)
def test_a_template_compiles_and_fits_a_screen(name):
    get_template(name)
    lines = (FOLDER / name).read_text("utf-8").splitlines()
    long_lines = [line.strip() for line in lines if len(line) > LONGEST_LINE]
    assert [line for line in long_lines if not ONE_SENTENCE.fullmatch(line)] == []


@pytest.mark.parametrize(
    ("language", "n", "text"),
    [("en", 1, "1 call"), ("en", 1200, "1,200 calls"), ("zh-hans", 1200, "1,200 次调用")],
)
def test_a_count_has_its_plural_and_its_separators(language, n, text):
    with translation.override(language):
        assert render_to_string("parts/call_count.html", {"n": n}).strip() == text
