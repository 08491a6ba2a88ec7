import re
from datetime import UTC, datetime

import polib
import pytest

from ctxdash.services.demo import load_demo
from tests.builders import call, chat, usage
from tests.conftest import ROOT

CATALOGS = sorted((ROOT / "ctxdash/locale").glob("*/*/*.po"))


def translations(catalog):
    """Chinese has one form for any number."""
    texts = {entry.msgid: entry.msgstr or entry.msgstr_plural.get(0) for entry in catalog}
    return {english: chinese for english, chinese in texts.items() if chinese}


@pytest.mark.parametrize("path", CATALOGS, ids=lambda path: path.name)
def test_the_catalog_is_whole_and_compiled(path):
    written = translations(polib.pofile(path))
    assert not polib.pofile(path).fuzzy_entries()
    assert len(written) == len(polib.pofile(path))
    assert translations(polib.mofile(path.with_suffix(".mo"))) == written
    for texts in written.items():
        english, chinese = (
            sorted(re.findall(r"\{\d*\}|%\(\w+\)s|</?\w+>", text)) for text in texts
        )
        assert english == chinese


def test_every_marked_sentence_is_in_the_catalog():
    known = {entry.msgid for path in CATALOGS for entry in polib.pofile(path)}
    sources = [*ROOT.glob("templates/**/*.html"), *ROOT.glob("ctxdash/**/*.py")]
    marked = re.compile(r'\b(?:_|gettext_noop|ngettext)\(\s*"([^"\\]+)"\s*[,)]')
    found = {text for path in sources for text in marked.findall(path.read_text("utf-8"))}
    assert len(found) > 700
    assert found - known == set()


def test_pages_findings_and_the_admin_follow_the_browsers_language(admin_client):
    load_demo(30)
    wanted = {
        "/": "重发历史花了",
        "/conversations/1/": "每次调用发送了什么",
        "/findings/found/?period=all": "最大的一项浪费",
        "/tune/suite/?strategy=budget": "检验不到预算 %。",
        "/admin/store/projectpolicy/1/change/": "必须大于 MAX_TURNS",
        "/assets/messages.js": "\\u4e2d\\u4f4d\\u6570",
    }
    for page, words in wanted.items():
        assert words in admin_client.get(page, headers={"Accept-Language": "zh-CN"}).text


@pytest.mark.parametrize(
    ("zone", "day"),
    [("UTC", 1), ("Asia%2FShanghai", 2), ("Asia/Kathmandu", 2), ("Asia/Kolkata", 1), ("../x", 1)],
)
def test_days_are_the_viewers(admin_client, record, zone, day):
    at = datetime(2026, 3, 1, 18, 20, tzinfo=UTC).isoformat()
    record(call(chat(1), usage=usage(1000, 100)) | {"timestamp": at})
    admin_client.cookies["ctxdash_zone"] = zone
    page = admin_client.get("/", {"period": "custom", "since": "2026-03-01", "until": "2026-03-04"})
    assert page.context["spend_chart"]["rest"] == [0.0035 * (d == day) for d in (1, 2, 3, 4)]


def test_no_translated_block_has_a_bare_percent_sign():
    """Django would show such a block in English."""
    chinese = translations(polib.pofile(CATALOGS[0]))
    block = re.compile(r"{% blocktranslate .*?%}(.*?){% (?:plural|endblocktranslate) %}", re.S)
    for path in ROOT.glob("templates/**/*.html"):
        for text in block.findall(path.read_text("utf-8")):
            english = re.sub(r"{{ (\w+) }}", r"%(\1)s", " ".join(text.split()).replace("%", "%%"))
            assert "%" not in re.sub(r"%%|%\(\w+\)s", "", chinese[english])
