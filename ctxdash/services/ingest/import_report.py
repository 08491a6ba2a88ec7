"""What an import took and skipped, in words."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import Any

from ctxdash.lib.i18n import _, ngettext
from ctxdash.services.ingest.import_counts import ImportCounts


def as_stored(counts: ImportCounts) -> dict[str, Any]:
    """Gives the counts as JSON, for an upload's report."""
    return {name: dict(v) if isinstance(v, Counter) else v for name, v in vars(counts).items()}


def headline(counts: ImportCounts) -> str:
    found = counts.added + counts.duplicates + counts.rejected + counts.message_events
    if not found and not any(counts.skipped.values()):
        return _("the file holds no records")
    parts = [_("{0} imported", ngettext("{0} call", "{0} calls", counts.added))]
    if counts.duplicates:
        parts.append(_("{0} already there", f"{counts.duplicates:,}"))
    if counts.rejected:
        parts.append(_("{0} rejected", ngettext("{0} record", "{0} records", counts.rejected)))
    return reduce(lambda first, next_one: _("{0}, {1}", first, next_one), parts)


def remarks(counts: ImportCounts) -> Iterator[str]:
    """Gives a line for each kind of call or record that the reader should know about."""
    completed = Counter(counts.completed)
    yield from _about_other_sources(counts)
    for name, number in Counter(counts.unread_usage).most_common():
        remark = _("the usage field {0} wasn't understood, so the cost may be wrong", repr(name))
        yield _("{0}: {1}", ngettext("{0} record", "{0} records", number), remark)
    if counts.estimated:
        yield _about_calls(counts.estimated, _("no usage reported, so tokens are estimated"))
    if completed["usage"]:
        yield _about_stored_calls(completed["usage"], _("reported usage replaced the estimate"))
    if completed["reply"]:
        yield _about_stored_calls(completed["reply"], _("completed from later lines of its log"))
    if completed["reading"]:
        yield _about_stored_calls(completed["reading"], _("usage read anew, and priced again"))
    if completed["model"]:
        yield _about_stored_calls(completed["model"], _("model filled in, and priced again"))
    if completed["text"]:
        messages = ngettext("{0} stored message", "{0} stored messages", completed["text"])
        yield _("{0}: {1}", messages, _("text filled in"))
    if completed["lines"]:
        yield _("Copied lines, and what agent needs, were filled in for calls stored earlier")
    if completed["wrapper"]:
        remark = _("removed, as it only repeated a span beneath it")
        yield _about_stored_calls(completed["wrapper"], remark)
    for number, remark in (
        (counts.without_request, _("no request, so resent history is unknown")),
        (counts.lost_messages, _("the tracer's limit on attributes cut the messages off")),
        (counts.partial, _("only part of the usage was reported")),
        (counts.cache_unknown, _("no count of cached tokens, so priced as if none were")),
        (counts.undated, _("no timestamp, so dated and priced as of now")),
        (counts.contradictory, _("usage contradicts itself; kept as reported")),
    ):
        if number:
            yield _about_calls(number, remark)
    for reason, number in counts.skipped.items():
        if number:
            records = ngettext("{0} record", "{0} records", number)
            yield _("{0}: {1}", records, _("skipped: {0}", _(reason)))
    for model, number in Counter(counts.unpriced).most_common(20):
        yield _about_calls(number, _unpriced(model))


def _about_other_sources(counts: ImportCounts) -> Iterator[str]:
    completed = Counter(counts.completed)
    if counts.overlapping:
        remark = _(
            "may overlap with another source's and count twice, as there is no response or "
            "request id to compare"
        )
        yield _about_calls(counts.overlapping, remark)
    if counts.matched_by_session:
        remark = _(
            "overlap with another source's, with no id to compare; counted once, by session and "
            "tokens"
        )
        yield _about_calls(counts.matched_by_session, remark)
    if completed["account"]:
        remark = _("came by another source before, and replaced by this fuller account")
        yield _about_stored_calls(completed["account"], remark)
    if counts.message_events:
        events = ngettext("{0} message event", "{0} message events", counts.message_events)
        yield _(
            "{0}: {1}", events, _("joined to spans that are stored, or that come within an hour")
        )
    if completed["messages"]:
        yield _about_stored_calls(completed["messages"], _("messages filled in"))


def _about_calls(number: int, remark: str) -> str:
    return _("{0}: {1}", ngettext("{0} call", "{0} calls", number), remark)


def _about_stored_calls(number: int, remark: str) -> str:
    return _("{0}: {1}", ngettext("{0} stored call", "{0} stored calls", number), remark)


def _unpriced(model: str) -> str:
    if not model:
        return _("unpriced; import again, and name the model")
    return _("unpriced; add a price or an alias for {0} in the admin", repr(model))
