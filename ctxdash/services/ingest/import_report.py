"""What an import took and skipped, in words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ctxdash.lib.i18n import _, ngettext
from ctxdash.services.ingest.batches import ImportCounts


def as_stored(tally: ImportCounts) -> dict[str, Any]:
    return {name: dict(v) if isinstance(v, Counter) else v for name, v in vars(tally).items()}


def headline(tally: ImportCounts) -> str:
    if not (tally.added or tally.duplicates or tally.rejected or any(tally.skipped.values())):
        return _("the file holds no records")
    parts = [_("{0} imported", ngettext("{0} call", "{0} calls", tally.added))]
    parts += [_("{0} already there", f"{tally.duplicates:,}")] * bool(tally.duplicates)
    parts += [_("{0} rejected", ngettext("{0} record", "{0} records", tally.rejected))] * bool(
        tally.rejected
    )
    return ", ".join(parts)


def remarks(tally: ImportCounts) -> Iterator[str]:
    """Gives a line for each kind of call or record that the reader should know about."""
    completed = Counter(tally.completed)
    if tally.estimated:
        yield _about_calls(tally.estimated, _("no usage reported, so tokens are estimated"))
    if completed["usage"]:
        yield _about_stored_calls(completed["usage"], _("reported usage replaced the estimate"))
    if completed["model"]:
        yield _about_stored_calls(completed["model"], _("model filled in, and priced again"))
    if completed["text"]:
        messages = ngettext("{0} stored message", "{0} stored messages", completed["text"])
        yield messages + ": " + _("text filled in")
    if completed["wrapper"]:
        remark = _("removed, as it only repeated a span beneath it")
        yield _about_stored_calls(completed["wrapper"], remark)
    for number, remark in (
        (tally.without_request, _("no request, so resent history is unknown")),
        (tally.lost_messages, _("the tracer's limit on attributes cut the messages off")),
        (tally.partial, _("only part of the usage was reported")),
        (tally.undated, _("no timestamp, so dated and priced as of now")),
        (tally.contradictory, _("usage contradicts itself; kept as reported")),
    ):
        if number:
            yield _about_calls(number, remark)
    for reason, number in tally.skipped.items():
        if number:
            records = ngettext("{0} record", "{0} records", number)
            yield records + ": " + _("skipped: {0}", _(reason))
    for model, number in Counter(tally.unpriced).most_common(20):
        yield _about_calls(number, _unpriced(model))


def _about_calls(number: int, remark: str) -> str:
    return ngettext("{0} call", "{0} calls", number) + ": " + remark


def _about_stored_calls(number: int, remark: str) -> str:
    return ngettext("{0} stored call", "{0} stored calls", number) + ": " + remark


def _unpriced(model: str) -> str:
    if not model:
        return _("unpriced; import again with --model")
    return _("unpriced; add a price or an alias for {0} in the admin", repr(model))
