import pytest

from ctxdash.prompts.messages import REQUEST_OVERHEAD
from ctxdash.replay.engine import replay
from ctxdash.services.replay.loading import ConversationLoader
from ctxdash.store.models import Call, Conversation, Message
from ctxdash.trim import Policy
from ctxdash.trim.history import History
from tests.builders import assistant, call, calls_tool, result, sized, system, user
from tests.conftest import everything_stored
from tests.prompts.test_images import anthropic_image
from tests.prompts.test_sizing import COMPACTION, DONE, REFERENCE, THOUGHT, TOOLS


def replies_in(messages):
    return [at for at, message in enumerate(messages) if message["role"] == "assistant"]


def as_calls(messages, model, **fields):
    records = []
    for at in replies_in(messages):
        record = call(messages[:at], model=model, minute=at)
        record["request"] |= fields
        record["response"]["choices"][0]["message"] = messages[at]
        records.append(record)
    return records


def as_transcript(messages, model, **fields):
    return [{"id": "c", "model": model, "messages": messages, **fields}]


def live_sizes(messages, model, **fields):
    sizes = []
    for at in replies_in(messages):
        history = History.read(messages[:at], model=model, request_fields=fields)
        tools = history.tool_tokens(fields.get("tools"))
        sizes.append(REQUEST_OVERHEAD + tools + sum(message.tokens for message in history.parsed))
    return sizes


def prepared():
    return ConversationLoader().load(Conversation.objects.get())


def agent():
    """Reasons on each step, sees an image, loads a tool, and is compacted in its third turn."""
    messages = [system(), user([anthropic_image(1920, 1080)])]
    for turn in range(4):
        for step in (f"a{turn}", f"b{turn}"):
            messages += [
                calls_tool(step) | {"reasoning_content": THOUGHT},
                result(step, [REFERENCE]),
            ]
        words = {"type": "text", "text": sized(40, turn)}
        messages += [
            assistant([COMPACTION, words] if turn == 2 else [words]),
            user(sized(90, turn)),
        ]
    return [*messages, assistant("Finished.")]


@pytest.mark.parametrize("form", [as_calls, as_transcript])
@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-5", "gpt-4o"])
def test_the_log_and_its_replay_have_the_sizes_that_the_trimmer_has(record, form, model):
    record(*form(agent(), model, tools=TOOLS))
    expected = live_sizes(agent(), model, tools=TOOLS)
    assert [each.breakdown.total for each in Call.objects.all()] == expected
    assert [each.request.tokens for each in prepared().calls] == expected
    assert Message.objects.count() == len(agent())


def test_a_requests_own_setting_decides_which_reasoning_is_logged(record):
    fields = {"reasoning": {"context": "all_turns"}}
    record(*as_calls(agent(), "gpt-5.4", **fields))
    logged = [each.request.tokens for each in prepared().calls]
    assert logged == live_sizes(agent(), "gpt-5.4", **fields) != live_sizes(agent(), "gpt-5.4")


def test_reasoning_that_is_not_resent_is_output_only(record):
    first = call([user("a")], conversation_id="c", model="claude-opus-5")
    first["response"]["choices"][0]["message"]["reasoning_content"] = THOUGHT
    history = [user("a"), assistant("Sure."), user("b")]
    record(first, call(history, conversation_id="c", model="claude-opus-5", minute=1))
    assert Call.objects.first().output_tokens == 302
    assert prepared().calls[1].request.tokens == Call.objects.last().input_tokens == 19


def test_reasoning_is_not_kept_as_text(record, project):
    project.keep_text = True
    project.save()
    messages = [user("Walrus"), assistant("b", reasoning_content="Pelican"), user("c")]
    record(call(messages, model="claude-opus-5"))
    assert "Walrus" in everything_stored()
    assert "Pelican" not in everything_stored()


@pytest.mark.parametrize("resends_the_rest", [True, False])
def test_a_request_after_a_compaction_starts_with_it_as_a_summary(record, resends_the_rest):
    marked = user([{"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}}])
    before = [system(), user(sized(500)), assistant(sized(500, 1)), user(sized(500, 2))]
    after = [assistant([COMPACTION, DONE]), marked, assistant("Finished.")]
    records = as_calls(before + after, "claude-opus-5")
    if not resends_the_rest:
        records[-1]["request"]["messages"] = [system(), *after[:2]]
    record(*records)
    last = Call.objects.last()
    assert (last.ranges, last.turn, last.reply_position) == ([[0, 1], [4, 6]], 3, 6)
    assert (last.breakdown.history, last.breakdown.summary) == (0, last.breakdown.resent)
    assert last.input_tokens < 60
    assert last.cache_marks["marks"] == [{"at": 2}]
    assert [message.is_compaction for message in prepared().messages].index(True) == 4


def test_replay_leaves_the_room_that_each_call_asked_for(record):
    messages = [user(sized(2500)), assistant(sized(2500, 1)), user("Go on.")]
    record(call(messages, model="gpt-4"))
    assert not replay(prepared(), Policy("budget"))[0].is_changed
    Call.objects.update(max_output_tokens=4000)
    assert replay(prepared(), Policy("budget"))[0].input_tokens + 4000 < 8192


def test_the_pages_show_a_compacted_conversation(record, admin_client):
    record(*as_calls(agent(), "claude-sonnet-4-5", tools=TOOLS))
    address = Conversation.objects.get().get_absolute_url()
    for number in (3, 9, 10, 13):
        page = admin_client.get(address, {"call": number})
        assert page.status_code == 200
    parts = [row.part for group in page.context["inspected"]["groups"] for row in group.rows]
    assert parts[:2] == ["system", "summary"]
