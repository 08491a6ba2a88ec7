"""Finds the conversation that a call with no conversation id continues."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.db.models import Max, Q, QuerySet

from ctxdash.formats import Entry
from ctxdash.prompts.messages import Kind
from ctxdash.store.models import Call, Conversation, Message, Project

_RETRY_WINDOW = timedelta(minutes=15)
_RECENT_REPLIES = 4  # Of the request, looked up to find candidates.
_CANDIDATES = 200  # For each, newest first: a stock greeting opens thousands of conversations.
_COMPARED_MESSAGES = 200
_DISTINCTIVE_TOKENS = 24


def request_digest(project: Project, entry: Entry, digests: list[str]) -> str:
    """Of the entry's last call. A retry's system prompt may differ, by the time in it."""
    request = zip(digests[: entry.calls[-1].sent], entry.messages, strict=False)
    history = "".join(digest for digest, message in request if message.kind != Kind.SYSTEM)
    return project.digest(history.encode()) if history else ""


def find_conversation(
    project: Project, entry: Entry, digests: list[str], at: datetime
) -> Conversation | None:
    """`digests` are those of `entry.messages`: one call's request, then any reply."""
    sent = entry.calls[0].sent
    pk = (
        _retried(entry, request_digest(project, entry, digests), at)
        or _continued(entry, digests[:sent])
        or _preceded(entry, digests)
    )
    return Conversation.objects.get(pk=pk) if pk else None


def _same_user(entry: Entry) -> Q:
    return Q(conversation__user__in=["", entry.user]) if entry.user else Q()


def _assistant_messages(entry: Entry, digests: list[str], **where: object) -> QuerySet[Message]:
    # A digest is keyed by its project, so it can match nothing of another.
    found = Message.objects.filter(_same_user(entry), kind="assistant", digest__in=digests, **where)
    return found.order_by("-id")[:_CANDIDATES]


def _retried(entry: Entry, request: str, at: datetime) -> int | None:
    if not request:
        return None
    failures = Call.objects.filter(
        _same_user(entry),
        ~Q(status="ok"),
        request_digest=request,
        timestamp__range=(at - _RETRY_WINDOW, at),
    )
    for pk, conversation in failures.reverse().values_list("pk", "conversation")[:_CANDIDATES]:
        chats = Call.objects.filter(conversation=conversation, purpose=Call.Purpose.CHAT)
        if chats.values_list("pk", flat=True).last() == pk:
            return conversation
    return None


def _continued(entry: Entry, request: list[str]) -> int | None:
    """The longest overlap that includes a logged reply."""
    replies = [at for at in range(len(request)) if entry.messages[at].kind == Kind.ASSISTANT]
    matches: dict[int, tuple[int, int]] = {}  # The latest reply: in the request, and as stored.
    older = replies[-_COMPARED_MESSAGES // 2 : -_RECENT_REPLIES]
    for group in [older, *([at] for at in replies[-_RECENT_REPLIES:])]:
        places = {request[at]: at for at in group}
        found = _assistant_messages(entry, list(places), is_reply=True)
        for pk, digest, position in reversed(
            found.values_list("conversation", "digest", "position")
        ):
            matches[pk] = (places[digest], position)
    if not matches:
        return None
    # What follows the last reply is left out: two people may well say the same thing next.
    compared = dict(
        list(zip(request, entry.messages, strict=False))[: replies[-1] + 1][-_COMPARED_MESSAGES:]
    )
    overlaps: defaultdict[int, set[str]] = defaultdict(set)
    shared = Message.objects.filter(conversation__in=matches, digest__in=compared)
    for pk, digest in shared.values_list("conversation", "digest"):
        overlaps[pk].add(digest)
    ranked = []
    candidates = Conversation.objects.filter(pk__in=matches).annotate(
        last=Max("messages__position")
    )
    for pk, user, last in candidates.values_list("pk", "user", "last"):
        at, position = matches[pk]
        is_waiting = position == last  # Nobody has answered that reply yet.
        history = [d for d in overlaps[pk] if compared[d].kind != Kind.SYSTEM]
        is_distinctive = len(history) > 1 or entry.messages[at].tokens >= _DISTINCTIVE_TOKENS
        if is_distinctive or (is_waiting and at == replies[-1]):
            ranked.append((len(overlaps[pk]), user == entry.user, at, is_waiting, pk))
    return max(ranked)[-1] if ranked else None


def _preceded(entry: Entry, digests: list[str]) -> int | None:
    """Logs may run newest first: a later call has then already brought this one's reply."""
    if len(digests) == entry.calls[0].sent:
        return None
    moment = entry.calls[0].timestamp
    later = {"conversation__last_call_at__gte": moment} if moment else {}
    found = _assistant_messages(entry, digests[-1:], is_reply=False, **later)
    for pk in found.values_list("conversation", flat=True):
        has_the_question = Message.objects.filter(conversation=pk, digest__in=digests[-2:-1]).exists
        if entry.messages[-1].tokens >= _DISTINCTIVE_TOKENS or has_the_question():
            return pk
    return None
