"""Finds a table's header, and which of its columns holds what."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Each of ours, with its usual names, the best first. Case, spaces and punctuation don't count.
COLUMNS = {
    "input_tokens": "inputtokens prompttokens tokensprompt tokensin tokensinput inputtokencount"
    " prompttokencount 输入tokens 输入token 输入token数 提示tokens",
    "output_tokens": "outputtokens completiontokens tokenscompletion tokensout tokensoutput"
    " outputtokencount candidatestokencount 输出tokens 输出token 输出token数 补全tokens",
    "cache_read_tokens": "cachereadtokens cachedtokens tokenscached cachereadinputtokens"
    " inputcachedtokens cachedinputtokens promptcachehittokens cacheread cachedinput cached"
    " cachedcontenttokencount 缓存命中tokens 缓存tokens",
    "cache_write_tokens": "cachewritetokens cachecreationinputtokens cachecreationtokens cachewriteinputtokens cachewrite",
    "reasoning_tokens": "reasoningtokens tokensreasoning thoughtstokencount 推理tokens",
    "timestamp": "timestamp createdat starttime datetime timestamputc created date time 时间 请求时间 日期",
    "time_of_day": "time 时间",
    "model": "model modelpermaslug modelname modelid 模型 模型名称",
    "provider": "provider customllmprovider",
    "cost_usd": "costusd costtotal totalcost cost totalcostusd spend spendusd",
    "own_key_cost_usd": "byokusageinference",
    "id": "generationid requestid callid id 请求id",
    "conversation_id": "conversationid sessionid threadid chatid conversation session 会话id 对话id",
    "user": "enduser user userid 用户",
    "status": "status statuscode httpstatus 状态",
    "cancelled": "cancelled",
    "finish_reason": "finishreasonnormalized finishreason",
    "latency_ms": "latencyms generationtimems durationms",
    "ttft_ms": "ttftms timetofirsttokenms",
    "requests": "nummodelrequests requests requestcount numrequests calls 请求次数 调用次数",
    "kind": "calltype type",
    "cache_hit": "cachehit",
    "currency": "currency 币种",
    "cost_source": "costsource",
}
NEEDED = ("input_tokens", "output_tokens")
MAPPABLE = (*list(COLUMNS)[:6], "model", "cost_usd", "id", "conversation_id", "user")

# A column that looks like one of these would change the bill, so it isn't passed over in silence.
_LOOKS = {
    "cache_read_tokens": r"(?!.*(?:writ|creat|miss|uncached|cost|saved|key|rate)).*(?:cache|缓存)",
    "cache_write_tokens": r"(?!.*cost)(?=.*(?:cache|缓存)).*(?:writ|creat|写)",
    "reasoning_tokens": r"(?=.*token).*(?:reason|thought|think)",
    "timestamp": r"date|timestamp|.*日期",
}
_OFFSET = re.compile(r"\(?(?:UTC|GMT) ?([+-][\d:]{1,5})?\)?$")
_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    line: int  # From 1.
    delimiter: str
    names: list[str]
    places: dict[str, int]

    @property
    def offset(self) -> str:
        """As in "Time (UTC+8)"."""
        names = (self.names[at] for name, at in self.places.items() if name.startswith("time"))
        return next((f" UTC{m[1]}" for name in names if (m := _OFFSET.search(name)) and m[1]), "")

    def has(self, name: str) -> bool:
        return name in map(_plain, self.names)


class UnknownColumns(ValueError):
    def __init__(self, message: str, header: Header) -> None:
        super().__init__(message)
        self.header = header


def find_header(lines: Sequence[str], chosen: Mapping[str, str]) -> Header:
    """The line that names most columns, however many titles stand above it."""
    candidates = [Header(1, ",", [], {})]
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = csv.reader(
                [line.strip("\r\n")[:100_000]], delimiter=delimiter, skipinitialspace=True
            )
            names = [cell.strip() for cell in next(cells, [])]
            candidates.append(Header(number, delimiter, names, _places(names, chosen)))
    header = max(candidates, key=lambda h: (max(1, len(h.places)), sum(map(bool, h.names))))
    listed = ", ".join(repr(name[:40]) for name in header.names[:30] if name)
    if sum(map(bool, header.names)) < 2:
        raise UnknownColumns("neither JSON nor a table with a header", header._replace(names=[]))
    for ours, theirs in chosen.items():
        if theirs and ours not in header.places:
            raise UnknownColumns(f"no column is named {theirs!r}; there are {listed}", header)
    if missing := [name for name in NEEDED if name not in header.places]:
        raise UnknownColumns(f"no column for {' or '.join(missing)} among {listed}", header)
    for ours, look in _LOOKS.items():
        for at, name in enumerate(header.names) if ours not in {*header.places, *chosen} else ():
            if at not in header.places.values() and re.match(look, _plain(name)):
                raise UnknownColumns(
                    f"{name!r} may hold {ours}; say which column does, or that none does", header
                )
    for at in header.places.values():
        if [*map(_plain, header.names)].count(_plain(header.names[at])) > 1:
            raise UnknownColumns(f"two columns are named {header.names[at]!r}; rename one", header)
    return header


def _places(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    plain = [_plain(name) for name in names]
    places = {
        ours: plain.index(_plain(theirs))
        for ours, theirs in chosen.items()
        if theirs and _plain(theirs) in plain
    }
    for ours, usual in COLUMNS.items():
        free = (
            plain.index(n)
            for n in usual.split()
            if n in plain and plain.index(n) not in places.values()
        )
        if ours not in chosen and (at := next(free, None)) is not None:
            places[ours] = at
    return places


def _plain(name: str) -> str:
    return re.sub(r"[^\w¥￥€£%]|_", "", _OFFSET.sub("", name).lower())
