"""The calls that a person has chosen to tune on, sampled when they are many."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from django.db.models import F

from ctxdash.lib.i18n import gettext_noop
from ctxdash.replay import Report, Trace
from ctxdash.services.replay.embedding import Embedder
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import Call, Conversation
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy

SAMPLE_CALLS = 6000
_FEWEST_CONVERSATIONS = 30  # With fewer, an interval means little.
_MOST_CONVERSATIONS = 1500
_SCATTER, _MODULUS = 1_327_217_909, 2**31 - 1


def draw_sample(selection: Selection, calls: int = SAMPLE_CALLS) -> tuple[list[int], int]:
    """Whole conversations, drawn by a hash of their ids, and how many there are in all."""
    conversations = selection.conversations
    most = _MOST_CONVERSATIONS * max(1, calls // SAMPLE_CALLS)
    # Multiplying by a large prime scatters neighbouring ids, the same way on every database.
    shuffled = conversations.order_by((F("id") * _SCATTER) % _MODULUS)
    drawn: list[int] = []
    for pk, size in shuffled.values_list("pk", "call_count")[:most]:
        if calls <= 0 and len(drawn) >= _FEWEST_CONVERSATIONS:
            break
        drawn.append(pk)
        calls -= size
    return sorted(drawn), conversations.count()


@dataclass
class Traffic:
    traces: list[Trace]
    population: int
    summary_model: str
    notices: list[str]
    logged: tuple[int, int, Decimal | None] | None = None

    def report(self, policy: Policy, losses: int = 0) -> Report:
        """An empty one, to add the traces to."""
        report = Report(policy, self.summary_model, population=self.population, losses=losses)
        report.logged = self.logged
        return report

    def replay(self, policy: Policy) -> Report:
        return self.report(policy).add_all(self.traces)


def load_traffic(
    selection: Selection,
    sample: tuple[list[int], int],
    *,
    with_text: bool = True,
    may_embed: bool = False,
    last_call: int | None = None,
    on_progress: Callable[[], object] = lambda: None,
) -> Traffic:
    """`may_embed` allows calls to the embedding model, which a page can't wait for."""
    loader = ConversationLoader(with_text=with_text)
    embedder = Embedder() if may_embed else None

    def is_counted(call: Call) -> bool:
        return selection.covers(call) and (last_call is None or call.pk <= last_call)

    traces = []
    for conversation in Conversation.objects.in_bulk(sample[0]).values():
        if embedder:
            embedder.embed(conversation)
        traces.append(loader.trace(conversation, is_counted))
        on_progress()
    notices = [embedder.fault] if embedder and embedder.fault else []
    if with_text and not any(trace.has_text for trace in traces) and traces:
        notices.append(
            gettext_noop(
                "selective wasn't tried: it ranks turns by their words, and no text was kept."
            )
        )
    traffic = Traffic(traces, sample[1], loader.summary_model, notices)
    if len(traces) < traffic.population:
        traffic.logged = (selection.sums.input, selection.sums.cache_reads, selection.sums.spend)
    return traffic
