"""The library's record of its last edits, by which it knows what thinking is bound to."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ctxdash.prompts.messages import Kind, Message
from ctxdash.trim.edit import UNEDITED, Edit, digest_of_positions
from ctxdash.trim.thinking import Unknown, WrittenUnder, last_signed

_MOST_KEPT = 4  # Older ones matter only to an app that goes back that far and asks again.


class SentEdit(NamedTuple):
    """An edit, and the request that it was sent with."""

    length: int  # The request's messages, without an unfinished reply that may yet be added to.
    digest: str  # Of those.
    edit: Edit | None  # None once it is forgotten.

    @classmethod
    def of(cls, edit: Edit, parsed: Sequence[Message]) -> "SentEdit":
        edit = edit.shortest()
        length = len(parsed)
        while length > edit.length and parsed[length - 1].kind == Kind.ASSISTANT:
            length -= 1
        return cls(length, digest_of_positions(parsed[:length]), edit)

    def opens(self, parsed: Sequence[Message]) -> bool:
        """Tells whether a history begins with this request."""
        is_within = self.length <= len(parsed)
        return is_within and self.digest == digest_of_positions(parsed[: self.length])

    def dump(self) -> dict[str, Any]:
        return self._asdict() | {"edit": self.edit.dump() if self.edit else None}

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> "SentEdit":
        edit = Edit.load(saved["edit"]) if saved["edit"] else None
        return cls(saved["length"], saved["digest"], edit)


class EditLog:
    """Each change of edit along one history, oldest first. Before the first, nothing was edited."""

    def __init__(
        self, saved: Sequence[Mapping[str, Any]] | None, parsed: Sequence[Message]
    ) -> None:
        """`saved` is None where there is no state, or one from before edits were kept in it."""
        self._parsed = parsed
        entries = [SentEdit.load(entry) for entry in saved or ()]
        self._entries = [entry for entry in entries if entry.opens(parsed)]
        # An app that goes back leaves later entries behind. One that rewrites leaves earlier ones.
        last = last_signed(parsed) or 0
        was_rewritten = any(entry.length <= last for entry in entries[len(self._entries) :])
        self._is_known = saved is not None and not was_rewritten

    def written_under(self) -> WrittenUnder:
        """Gives the edit of the request that the last signed message answered."""
        if not self._is_known:
            return Unknown.SAME_POLICY
        return self._edit_at(last_signed(self._parsed) or 0) or Unknown.ANY_EDIT

    def dump_with(self, edit: Edit) -> list[dict[str, Any]]:
        """Writes the log as JSON, with the edit that is now sent."""
        sent = SentEdit.of(edit, self._parsed)
        # A request that is made again takes the place of the first try.
        entries = [entry for entry in self._entries if entry.length < sent.length]
        if sent.edit != (entries[-1].edit if entries else UNEDITED.shortest()):
            entries.append(sent)
        return [entry.dump() for entry in self._without_needless(entries)]

    def _edit_at(self, position: int) -> Edit | None:
        earlier = [entry for entry in self._entries if entry.length <= position]
        return earlier[-1].edit if earlier else UNEDITED

    def _without_needless(self, entries: list[SentEdit]) -> list[SentEdit]:
        """Keeps the newest entries, and the last signed message's. A blank stands for the rest."""
        last = last_signed(self._parsed)
        if last is None:
            return entries[-1:]
        needed = [entry for entry in entries if entry.length <= last][-1:]
        kept: list[SentEdit] = []
        for entry in entries:
            if entry in needed or entry in entries[-_MOST_KEPT:]:
                kept.append(entry)
            elif not kept or kept[-1].edit is not None:
                kept.append(entry._replace(edit=None))
        return kept
