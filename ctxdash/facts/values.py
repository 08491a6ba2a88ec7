"""Finds IDs, amounts, dates, names, paths and code in a piece of text.

Patterns are ASCII-only, so that a value is found between Chinese characters.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ctxdash.facts.types import FactKind

_LONGEST_VALUE = 200

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,15})(?:\.\d{1,8})?"
_HAN_NUMBER = "[零一二两三四五六七八九十百千万]"
_EXTENSION = (
    r"(?:py|pyi|js|jsx|ts|tsx|json|ya?ml|toml|cfg|ini|md|rst|txt|csv|tsv|xlsx?|docx?|pdf|html?|css"
    r"|sql|sh|go|rs|java|rb|php|cpp|hpp|log|xml|png|jpe?g|zip|env|lock|conf)"
)
_PLACE = "酒店|宾馆|饭店|餐厅|餐馆|酒楼|公园|博物馆|大学|医院|银行|公司|大厦|广场|机场|小区|胡同|大街|[寺宫园馆店站路]"

_ANYWHERE = [
    (FactKind.PATH, r"""https?://[^\s"'<>)\]`\x80-\U0010ffff]*[\w/]"""),
    (FactKind.ID, r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+"),
    (FactKind.DATE, r"\d{4}[-/]\d\d?[-/]\d\d?(?:T[\d:]{5,8})?\b|\d\d?/\d\d?/\d{2,4}\b"),
    (FactKind.DATE, r"(?:\d{4}年)?\d\d?月\d\d?[日号]"),
    (FactKind.PATH, rf"(?:[\w.-]{{1,80}}/){{0,20}}[\w.-]{{1,80}}\.{_EXTENSION}\b(?![.(]\w)"),
    (FactKind.PATH, r"(?:[\w.-]{1,80}/){2,20}[\w-]{1,80}"),
    (FactKind.AMOUNT, rf"[$€£¥￥] ?{_NUMBER}|{_NUMBER} ?(?:元|块|USD|EUR|RMB|dollars|euros)"),
    (FactKind.ID, r"[A-Z]{1,6}(?:-[A-Z0-9]{1,12}){0,4}-[A-Z]{0,4}\d[A-Z0-9]{0,15}(?:-[A-Z0-9]{1,12}){0,4}\b"),
    (FactKind.ID, r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\d{2,6}(?:-\d{3,8}){1,4}\b"),
    (FactKind.ID, r"(?!0x|\d+(?:st|nd|rd|th|[ap]m|px|ms)\b)(?=\w{0,60}\d\d|[A-Z]{0,20}\d[A-Z\d]*\b)(?=\d{0,60}[A-Za-z])\w{4,80}\b"),
    (FactKind.ID, r"(?<!\d\.)\d{5,40}\b(?!\.\d)|v?\d{1,3}\.\d{1,3}\.\d{1,4}(?:\.\d{1,3})?\b"),
    (FactKind.CODE, r"(?!__\w+__\b)(?=\w{0,60}(?:[A-Za-z0-9]_[A-Za-z0-9]|[a-z][A-Z]))\w{4,80}\b"),
]  # fmt: skip
_IN_PROSE = [
    (FactKind.DATE, rf"{_MONTH}\.? {_DAY}(?:,? \d{{4}})?|{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}})?"),
    (FactKind.DATE, r"\d\d?:\d\d(?::\d\d)?(?: ?[APap][Mm]\b)?|\d\d? ?[APap][Mm]\b|\d\d?(?:st|nd|rd|th)\b"),
    (FactKind.DATE, r"(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day)|(?:周|星期|礼拜)[一二三四五六日天]"),
    (FactKind.DATE, rf"{_HAN_NUMBER}{{1,2}}月{_HAN_NUMBER}{{1,3}}[日号]|[上下中]午{_HAN_NUMBER}{{1,2}}点"),
    (FactKind.AMOUNT, rf"{_NUMBER}%?|{_HAN_NUMBER}{{2,8}}(?:元|块|岁|天|人)|[二两三四五六七八九十](?:人|位|晚|天|间)"),
    (FactKind.ID, r"(?!(?:THE|AND|NOT|YES)\b)[A-Z]{3,10}\b(?!:)"),
    (FactKind.NAME, r"(?<=[a-z,] )[A-Z][a-z]{2,20}(?: [A-Z][a-z]{1,20}){0,3}\b(?![:*])"),
    (FactKind.NAME, r"(?<=[《“「])[^》”」]{2,20}(?=[》”」])"),
    (FactKind.NAME, r"(?:(?<=我叫)|(?<=叫我)|(?<=我姓))[\u4e00-\u9fff]{1,3}"),
    (FactKind.NAME, rf"(?<=[荐有是去在到住、：和])(?![一个家的哪什这那该周附])[^\x00-\u4dff\ua000-\uffff的是有去个家]{{2,14}}(?:{_PLACE})"),
]  # fmt: skip


class Value(NamedTuple):
    key: str
    kind: FactKind
    text: str
    start: int = 0


class _Finder:
    def __init__(self, patterns: list[tuple[FactKind, str]]) -> None:
        self._kinds = [kind for kind, _ in patterns]
        either = "|".join(f"({pattern})" for _, pattern in patterns)
        self._pattern = re.compile(rf"(?:(?<!\w)|(?!\w))(?=[^\s(),:=])(?:{either})", re.ASCII)

    def __call__(self, text: str) -> Iterator[Value]:
        for match in self._pattern.finditer(text):
            kind = self._kinds[(match.lastindex or 1) - 1]
            if len(match[0]) <= _LONGEST_VALUE:
                yield Value(key_of(match[0], kind), kind, match[0], match.start())


values_in_data = _Finder(_ANYWHERE)
values_in_prose = _Finder(_ANYWHERE + _IN_PROSE)

_AMOUNT = re.compile(_NUMBER)
_PATH_PREFIX = re.compile(r"^(?:\.{1,2}/|[ab]/)+")


def key_of(text: str, kind: FactKind) -> str:
    """One spelling for a value: $1,200.00 in a reply is 1200 in a tool's result."""
    if kind == FactKind.AMOUNT and (number := _AMOUNT.search(text)):
        digits = number[0].replace(",", "")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return _PATH_PREFIX.sub("", text).lower()
