"""What to tell a reader about cache misses: the same on Findings and on a conversation's page."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from ctxdash.findings.audience import TokensByAgent, audiences
from ctxdash.lib.i18n import _, gettext_noop, ngettext, translate
from ctxdash.prompts.cache_marks import NO_MARKS
from ctxdash.prompts.messages import Kind
from ctxdash.providers.cache_rules import CacheKind
from ctxdash.providers.coding_agents import CodingAgent
from ctxdash.replay.caching.misses import Miss, MissCause
from ctxdash.tune import agent_advice

_LABELS = {
    MissCause.EXPIRED: gettext_noop("Expired in a pause"),
    MissCause.PREFIX_CHANGED: gettext_noop("The prefix changed"),
    MissCause.CUT: gettext_noop("History was cut"),
    MissCause.OTHER_MODEL: gettext_noop("Another model"),
    MissCause.UNDER_MINIMUM: gettext_noop("Under the minimum"),
    MissCause.NO_MARK: gettext_noop("No cache mark"),
    MissCause.UNEXPLAINED: gettext_noop("Unexplained"),
}
_NEARLY_ALL = 0.8
_FEWEST_FOR_A_PATTERN = 3


def label(cause: MissCause) -> str:
    return translate(_LABELS[cause])


def changed_part(miss: Miss) -> str:
    """Names where a changed prefix first differs."""
    at = miss.changed_message
    if at is None:
        return _("the list of tools")
    if miss.call.request.outline.messages[at].kind == Kind.SYSTEM:
        return _("message {0}, the system prompt", at + 1)
    return _("message {0}, in the history", at + 1)


def explanation(misses: Sequence[Miss]) -> str:
    """Says what happened to one miss, or to most of several that have one cause."""
    typical = _typical(misses)
    match typical.cause:
        case MissCause.EXPIRED:
            pause = _duration(median(miss.call.gap or 0 for miss in misses))
            if len(misses) == 1:
                return _("A pause of {0} outlasted the cache.", pause)
            return _("Pauses of typically {0} outlasted the cache.", pause)
        case MissCause.PREFIX_CHANGED | MissCause.CUT if typical.call.stored.follows_compaction:
            return _("A compaction put a summary in place of the history.")
        case MissCause.PREFIX_CHANGED:
            return _(
                "The prompt first differed from the one before at {0}, which voids all that follows.",
                changed_part(typical),
            )
        case MissCause.CUT if _was_cut_live(typical):
            return _("The live policy cut the history, so what it kept no longer matched.")
        case MissCause.CUT:
            return _("The app dropped old messages, so those that it kept no longer matched.")
        case MissCause.OTHER_MODEL:
            return _(
                "The conversation moved from {0} to {1}, and each model has its own cache.",
                typical.earlier.stored.model,
                typical.call.stored.model,
            )
        case MissCause.UNDER_MINIMUM:
            return _(
                "The prompt before was shorter than this model's minimum, about {0} tokens.",
                f"{typical.minimum:,}",
            )
        case MissCause.NO_MARK if typical.is_out_of_reach:
            return _(
                "{0} blocks or more were added at once, and the provider looks no further back from a mark.",
                typical.rules.look_back,
            )
        case MissCause.NO_MARK if _lost_its_mark(typical):
            return _("The app marked the history, but the provider wrote nothing to its cache.")
        case MissCause.NO_MARK:
            return _("This model caches only up to a mark, and the history had none.")
    return _what_the_log_shows(misses)


def remedy(misses: Sequence[Miss]) -> str:
    """Says what would stop most of some misses that have one cause, to those who can act on it."""
    tokens: TokensByAgent = Counter()
    for miss in misses:
        tokens[miss.call.stored.agent] += miss.tokens
    remedies = []
    for agent in audiences(tokens):
        typical = _typical([miss for miss in misses if miss.call.stored.agent == agent])
        remedies.append(_remedy_for_an_agent(typical, agent) if agent else _remedy(typical))
    return " ".join(dict.fromkeys(remedies))


def _remedy_for_an_agent(typical: Miss, agent: CodingAgent) -> str:
    if typical.cause == MissCause.OTHER_MODEL or _was_cut_live(typical):
        return _remedy(typical)
    if typical.call.stored.follows_compaction:
        return _("This is the price of a compaction, and every later call is the cheaper for it.")
    if typical.cause == MissCause.EXPIRED:
        rules = typical.rules
        would_last = rules.offers_long_lifetime and (typical.call.gap or 0) <= rules.lifetime(True)
        setting = agent_advice.keep_cache_longer(agent) if would_last else ""
        return f"{setting} {agent_advice.start_afresh(agent)}".strip()
    return f"{agent_advice.no_setting_remark(agent)} {agent_advice.compact_sooner(agent)}"


def _remedy(typical: Miss) -> str:
    match typical.cause:
        case MissCause.EXPIRED if typical.rules.offers_long_lifetime:
            return _("The one-hour lifetime outlasts more pauses, but makes every write dearer.")
        case MissCause.EXPIRED:
            return _("Ask the provider for longer retention, if it offers that.")
        case MissCause.PREFIX_CHANGED:
            return _remedy_for_a_change(typical)
        case MissCause.CUT:
            return _(
                "This is the price of trimming, and may be worth it. Cut rarely and in large steps, "
                "as layered does."
            )
        case MissCause.OTHER_MODEL:
            return _("Keep a conversation on one model, or switch only after a pause.")
        case MissCause.UNDER_MINIMUM:
            return _(
                "Only a model with a lower minimum, or a longer fixed opening, would cache these. "
                "Either may cost more than it saves."
            )
        case MissCause.NO_MARK if typical.is_out_of_reach:
            return _("Add a cache mark where the previous call ended. That drops nothing.")
        case MissCause.NO_MARK if _lost_its_mark(typical):
            return _(
                "Check that the marks reach the provider: some proxies and compatible endpoints drop them."
            )
        case MissCause.NO_MARK:
            return _("Add a cache mark on the last message of every request. That drops nothing.")
    if typical.cache_seems_absent:
        return _(
            "Check that this host has a prompt cache, and that your log keeps the count of cached tokens."
        )
    if typical.rules.kind == CacheKind.MARKS:
        return _(
            "Compare two such requests byte for byte: the time in a system prompt, the order of tools, "
            "thinking blocks and settings, tool_choice and images all count."
        )
    if typical.stopped_short:
        return _("A cache that stores whole blocks does that, and then there is nothing to mend.")
    if typical.rules.takes_key:
        return _(
            "Send a prompt_cache_key for each conversation, so that its calls reach the same cache."
        )
    return _(
        "This provider promises no hit. Keep to one host and region, or use its explicit cache."
    )


def remedy_for_a_changing_system_prompt() -> str:
    return _("Move what varies, such as the time or retrieved text, into the newest message.")


def _remedy_for_a_change(miss: Miss) -> str:
    at = miss.changed_message
    if at is None:
        return _("Send the same tools, in the same order, on every call.")
    if miss.call.request.outline.messages[at].kind == Kind.SYSTEM:
        return remedy_for_a_changing_system_prompt()
    return _("Leave a message as it is once it has been sent, or edit many at once and seldom.")


def _what_the_log_shows(misses: Sequence[Miss]) -> str:
    """Gives the clues to unexplained misses."""
    if _nearly_all([miss.cache_seems_absent for miss in misses]):
        return _(
            "No call reports reading anything, so the host has no cache, or the log leaves it out."
        )
    if _nearly_all([miss.call.gap is None for miss in misses]):
        clues = [_("The log has no times, so a pause can't be ruled out.")]
    else:
        clues = [_("There was no long pause, and no logged change that would account for it.")]
    if _nearly_all([not miss.is_whole for miss in misses]):
        clues.append(_("The cache served the start of the prompt, and stopped short."))
    opens_a_turn = [_opens_a_turn(miss) for miss in misses]
    # In a plain chat every call opens a turn, and that says nothing.
    follows_a_step = [_follows_a_tool_loop(miss) for miss in misses]
    is_a_pattern = len(misses) >= _FEWEST_FOR_A_PATTERN and _nearly_all(opens_a_turn)
    is_own_app = not misses[0].call.stored.agent
    if is_a_pattern and is_own_app and 2 * sum(follows_a_step) >= len(misses):
        clues.append(
            _(
                "{0} of {1} came as a user's message began a new turn, so look at what the app rebuilds then.",
                f"{sum(opens_a_turn):,}",
                ngettext("{0} call", "{0} calls", len(misses)),
            )
        )
    if _nearly_all([miss.is_whole and not miss.call.request.history_start for miss in misses]):
        clues.append(_("The log holds no system prompt, so a change in one wouldn't show."))
    return " ".join(clues)


def _opens_a_turn(miss: Miss) -> bool:
    return miss.call.request.turn > miss.earlier.request.turn


def _follows_a_tool_loop(miss: Miss) -> bool:
    """Tells whether the earlier call was a later step of its turn."""
    request = miss.earlier.request
    return bool(request.outline.steps_between(request.opening, request.end))


def _nearly_all(answers: list[bool]) -> bool:
    return sum(answers) >= _NEARLY_ALL * len(answers)


def _lost_its_mark(miss: Miss) -> bool:
    """Tells whether the earlier request was marked to its end, and yet nothing was cached."""
    noted = miss.earlier.stored.marks or NO_MARKS
    tail = miss.earlier.request.end - 1
    is_marked = noted.top_level or any(mark.at == tail for mark in noted.marks)
    return is_marked and miss.cache_seems_absent


def _was_cut_live(miss: Miss) -> bool:
    return miss.call.stored.cut_tokens != miss.earlier.stored.cut_tokens


def _typical(misses: Sequence[Miss]) -> Miss:
    """Picks a miss from the kind that lost most tokens."""

    def kind_of(miss: Miss) -> object:
        place = miss.changed_message
        if place is not None and place >= miss.call.request.history_start:
            place = -1  # Edits to the history are one kind, wherever they fall.
        return (
            miss.call.stored.model,
            place,
            miss.is_out_of_reach,
            miss.stopped_short,
            _was_cut_live(miss),
        )

    tokens: Counter[object] = Counter()
    for miss in misses:
        tokens[kind_of(miss)] += miss.tokens
    [(commonest, _tokens)] = tokens.most_common(1)
    return next(miss for miss in misses if kind_of(miss) == commonest)


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 120:
        return ngettext("{0} minute", "{0} minutes", minutes)
    if minutes < 48 * 60:
        return ngettext("{0} hour", "{0} hours", round(minutes / 60))
    return ngettext("{0} day", "{0} days", round(minutes / 60 / 24))
