"""Finds what the user must say of a table's columns before it can be read without guessing."""

import re
from collections.abc import Callable, Mapping, Sequence

from ctxdash.formats.tables.cells import OTHER_CURRENCY, is_blank, looks_like_a_date
from ctxdash.formats.tables.columns import (
    HINTS,
    LOOKALIKES,
    NEEDED,
    Header,
    UnknownColumns,
    normalised,
)
from ctxdash.formats.tables.options import TableOptions
from ctxdash.formats.tables.other_rows import is_multiple
from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.catalog import find_listing

_Sample = Sequence[list[str]]  # The cells of a table's first rows.

_WIDEST = 200  # Columns whose cells are looked at.
_MODEL_NAME = re.compile(r"[A-Za-z][\w.:/@-]{1,80}", re.ASCII)


def check(header: Header, sample: _Sample, options: TableOptions) -> None:
    """Raises UnknownColumns with the first question that there is."""
    if not header.names:
        raise UnknownColumns(gettext_noop("neither JSON nor a table with a header"), header)
    _check_none_is_missing(header, options.columns)
    if suggested := suggestions(header, sample, options):
        ours, theirs = next(iter(suggested.items()))
        message = gettext_noop(
            "%(theirs)s may hold %(ours)s; say which column does, or that none does"
        )
        raise UnknownColumns(message % {"theirs": repr(theirs), "ours": ours}, header, suggested)
    _check_for_repeated_names(header)
    _check_units(header)


def suggestions(header: Header, sample: _Sample, options: TableOptions) -> dict[str, str]:
    """Names a column left over for each of ours that is missing, if one looks as if it holds it.

    Passing over such a column would change the bill, or its date.
    """
    found = {}
    settled = {*header.places, *options.columns}
    left_over = header.unused[:_WIDEST]
    for ours, pattern in LOOKALIKES.items():
        named = [index for index in left_over if re.match(pattern, normalised(header.names[index]))]
        if named and ours not in settled:
            found[ours] = header.label(named[0])
    tests: dict[str, Callable[[str], bool]] = {"timestamp": looks_like_a_date}
    if not options.has_default_model:
        tests["model"] = _is_a_known_model
    for ours, test in tests.items():
        if ours in settled or ours in found:
            continue
        if fitting := [index for index in left_over if _most_pass(test, sample, index)]:
            found[ours] = header.label(fitting[0])
    return found


def _most_pass(test: Callable[[str], bool], sample: _Sample, index: int) -> bool:
    cells = [row[index] for row in sample if index < len(row) and not is_blank(row[index])]
    return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)


def _is_a_known_model(cell: str) -> bool:
    # A bare word, such as "auto" or "command", is too often something else.
    has_a_version = any(character.isdecimal() or character == "-" for character in cell)
    return has_a_version and bool(_MODEL_NAME.fullmatch(cell)) and find_listing(cell) is not None


def _check_none_is_missing(header: Header, chosen: Mapping[str, str]) -> None:
    listed = ", ".join(repr(name[:40]) for name in header.names[:30] if name)
    for ours, theirs in chosen.items():
        if theirs and ours not in header.places:
            message = gettext_noop("no column is named %(name)s; there are %(names)s")
            raise UnknownColumns(message % {"name": repr(theirs), "names": listed}, header)
    missing = [name for name in NEEDED if name not in header.places]
    if len(missing) == 1:
        message = gettext_noop("no column for %(ours)s among %(names)s")
        raise UnknownColumns(message % {"ours": missing[0], "names": listed}, header)
    if missing:
        message = gettext_noop("no column for input_tokens or output_tokens among %(names)s")
        raise UnknownColumns(message % {"names": listed}, header)


def _check_for_repeated_names(header: Header) -> None:
    names = [normalised(header.label(index)) for index in range(len(header.names))]
    for ours, index in header.places.items():
        if ours not in HINTS and names.count(names[index]) > 1:
            message = gettext_noop("two columns are named %(name)s; rename one")
            raise UnknownColumns(message % {"name": repr(header.names[index])}, header)


def _check_units(header: Header) -> None:
    for ours, unit in header.pick(header.units).items():
        values = {"name": repr(header.label(header.places[ours])), "unit": repr(unit[:30])}
        if ours.endswith("_tokens") and ours not in HINTS and is_multiple(unit):
            message = gettext_noop("%(name)s is counted in %(unit)s; write its tokens in full")
            raise UnknownColumns(message % values, header)
        if ours.endswith("_usd") and (OTHER_CURRENCY.search(unit) or is_multiple(unit)):
            message = gettext_noop("%(name)s is in %(unit)s, not US dollars; leave that column out")
            raise UnknownColumns(message % values, header)
