"""The stored versions of a conversation's rolling summary.

summary_scheduling.py asks for a model's summary after a reply, and summary_worker.py writes it.
"""

from typing import Any

from django.db import transaction

from ctxdash.lib.db_text import storable
from ctxdash.services.live.trimming import LiveTrim
from ctxdash.services.projects import locked
from ctxdash.store.models import Conversation, SummaryJob, SummaryVersion, TrimState


def add_version(conversation: Conversation, **fields: Any) -> SummaryVersion:
    """Stores a summary under the conversation's next number."""
    state, _ = TrimState.objects.get_or_create(conversation=conversation)
    state.newest_summary += 1
    state.save(update_fields=["newest_summary"])
    return conversation.summaries.create(number=state.newest_summary, **fields)


def save_built_in_summary(conversation: Conversation, trim: LiveTrim) -> None:
    """Stores the summary that the built-in summariser wrote for this call, if it wrote one."""
    state = trim.trimmer.state
    if not trim.summarises or trim.summary_model or state.folded_turns <= trim.folded_before:
        return
    version = add_version(
        conversation,
        text=storable(trim.placeholders.hide(state.summary.text)),
        **folding_fields(trim, turns=state.folded_turns, due_turn=trim.trimmer.request.turn),
    )
    trim.summary_number = version.number


def folding_fields(trim: LiveTrim, *, turns: int, due_turn: int) -> dict[str, Any]:
    """Gives the fields of the `Folding` model for a summary of the first `turns` turns."""
    return {
        "turns": turns,
        "digest": trim.digest_of_turns(turns),
        "due_turn": due_turn,
        "thresholds": trim.thresholds,
        "model": trim.summary_model,
    }


@transaction.atomic
def restore(version: SummaryVersion) -> SummaryVersion:
    """Copies an earlier version into a new one.

    It drops any job under way, which would build on the version that is being replaced.
    """
    conversation = version.conversation
    locked(conversation.project)
    forget_job(conversation)
    return add_version(
        conversation, text=version.text, restored_from=version.number, **version.folding
    )


def forget_job(conversation: Conversation) -> None:
    """Deletes the conversation's summary job, so that its next call asks for a summary anew."""
    SummaryJob.objects.filter(conversation=conversation).delete()
