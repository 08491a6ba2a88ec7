"""What an import took and skipped, in words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ctxdash.services.ingest import Tally
from ctxdash.wording import _, count


def as_stored(tally: Tally) -> dict[str, Any]:
    return {name: dict(v) if isinstance(v, Counter) else v for name, v in vars(tally).items()}


def headline(tally: Tally) -> str:
    if not (tally.added or tally.duplicates or tally.rejected or any(tally.skipped.values())):
        return _("the file holds no records")
    parts = [_("{0} imported", count(tally.added, "call"))]
    parts += [_("{0} already there", f"{tally.duplicates:,}")] * bool(tally.duplicates)
    parts += [_("{0} rejected", count(tally.rejected, "record"))] * bool(tally.rejected)
    return ", ".join(parts)


def remarks(tally: Tally) -> Iterator[str]:
    completed = Counter(tally.completed)
    for number, noun, remark in (
        (tally.estimated, "call", _("no usage reported, so tokens are estimated")),
        (completed["usage"], "stored call", _("reported usage replaced the estimate")),
        (completed["model"], "stored call", _("model filled in, and priced again")),
        (completed["text"], "stored message", _("text filled in")),
        (completed["wrapper"], "stored call", _("removed, as it only repeated a span beneath it")),
        (tally.without_request, "call", _("no request, so resent history is unknown")),
        (tally.lost_messages, "call", _("the tracer's limit on attributes cut the messages off")),
        (tally.partial, "call", _("only part of the usage was reported")),
        (tally.undated, "call", _("no timestamp, so dated and priced as of now")),
        (tally.contradictory, "call", _("usage contradicts itself; kept as reported")),
        *((n, "record", _("skipped: {0}", _(reason))) for reason, n in tally.skipped.items()),
        *((n, "call", _unpriced(model)) for model, n in Counter(tally.unpriced).most_common(20)),
    ):
        if number:
            yield f"{count(number, noun)}: {remark}"


def _unpriced(model: str) -> str:
    if not model:
        return _("unpriced; import again with --model")
    return _("unpriced; add a price or an alias for {0} in the admin", repr(model))
