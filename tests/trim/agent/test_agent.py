import json
from datetime import timedelta

import pytest

from ctxdash.facts import NO_FACTS
from ctxdash.prompts.messages import read_messages
from ctxdash.trim import FETCH_STEP_TOOL, FETCH_STEP_TOOL_ANTHROPIC, Policy, fetch_step, trim
from ctxdash.trim.agent.pieces import read_pieces
from tests.builders import START, assistant, result, system, user

TASK = "Make the invoice totals right."
CLAUDE = "claude-sonnet-4-5"
AGENT = Policy("agent", keep_steps=2, working_set_steps=64)


def as_tool_calls(number, command, output):
    function = {"name": "run", "arguments": json.dumps({"command": command})}
    calls = [{"id": f"c{number}", "type": "function", "function": function}]
    return [assistant(None, tool_calls=calls), result(f"c{number}", output)]


def as_plain_messages(number, command, output):
    return [assistant(f"```bash\n{command}\n```"), user(output)]


def as_anthropic_blocks(number, command, output):
    use = {"type": "tool_use", "id": f"c{number}", "name": "run", "input": {"command": command}}
    answer = {"type": "tool_result", "tool_use_id": f"c{number}", "content": output}
    return [assistant([use]), user([answer])]


every_shape = pytest.mark.parametrize(
    "shape", [as_tool_calls, as_plain_messages, as_anthropic_blocks]
)


def source(name, lines=12):
    return "\n".join(f"    {name}_total = add({name}_total, row[{n}])" for n in range(lines))


def listing(number):
    return f"ls part{number}", "\n".join(f"entry number {n} of part {number}" for n in range(150))


def listings(count, first=0):
    return [listing(number) for number in range(first, first + count)]


def history_of(steps, shape=as_tool_calls):
    messages = [system(), user(TASK)]
    for number, step in enumerate(steps):
        messages += [step] if isinstance(step, dict) else shape(number, *step)
    return messages


def play(history, policy=AGENT, seconds=lambda call: 10 * call, **options):
    """Trims before each reply, and once at the end, with the state kept as JSON."""
    ends = [at for at, message in enumerate(history) if message["role"] == "assistant"]
    results = []
    state = None
    for number, end in enumerate([*ends, len(history)]):
        now = START + timedelta(seconds=seconds(number))
        results.append(trim(history[:end], policy, state, now=now, **{"model": CLAUDE} | options))
        state = json.loads(json.dumps(results[-1].state))
    return results


def cuts(results):
    """The calls whose prompt doesn't open with the one before."""
    return [
        number
        for number in range(1, len(results))
        if results[number].messages[: len(results[number - 1].messages)]
        != results[number - 1].messages
    ]


def last_prompt(history, **options):
    return "\n".join(m.text for m in read_messages(play(history, **options)[-1].messages))


@every_shape
def test_the_file_being_read_stays_and_listings_leave_a_note(shape):
    steps = [("cat src/invoice.py", source("net")), *listings(16)]
    prompt = last_prompt(history_of(steps, shape))
    assert TASK in prompt
    assert source("net") in prompt
    assert "entry number 7 of part 5\n" not in prompt
    assert "ls part5" in prompt
    assert "Run a tool again" in prompt


def test_both_shapes_are_cut_at_the_same_calls():
    shapes = (as_tool_calls, as_plain_messages)
    steps = [(f"make part{n}", f"Exit code 0\n{source('net', 50)}") for n in range(30)]
    first, second = (cuts(play(history_of(steps, shape))) for shape in shapes)
    assert first == pytest.approx(second, abs=1)  # A tool call is a few tokens longer.
    assert 2 <= len(first) <= 5


@every_shape
def test_only_the_newest_copy_of_a_file_stays(shape):
    read = ("cat src/invoice.py", source("net"))
    prompt = last_prompt(history_of([read, listing(50), read, *listings(16)], shape))
    assert prompt.count("net_total = add(net_total, row[3])") == 1


def test_a_file_that_is_named_again_outlasts_one_that_is_not():
    steps = [("cat a/used.py", source("used")), ("cat a/left.py", source("left"))]
    for number in range(10):
        steps += [*listings(3, 3 * number), (f"wc -l{number} a/used.py", "12")]
    prompt = last_prompt(
        history_of(steps), policy=Policy("agent", keep_steps=2, working_set_steps=20)
    )
    assert source("used") in prompt
    assert "left_total = add" not in prompt


@every_shape
def test_its_own_script_stays(shape):
    script = f"python - <<END\n{source('own')}\nEND"
    prompt = last_prompt(history_of([(script, "done"), *listings(16)], shape))
    assert "    own_total = add(own_total, row[4])\n" in prompt


def test_a_failure_stays_until_the_command_is_run_again():
    failure = ("make check", "passed a case\n" * 40 + "ValueError: the total is negative")
    assert "the total is negative" in last_prompt(history_of([failure, *listings(16)]))
    mended = [failure, ("make check", "all passed"), *listings(16)]
    assert "the total is negative" not in last_prompt(history_of(mended))


def test_a_numbered_listing_is_quoted_as_it_stands_in_the_file():
    numbered = "\n".join(f"{n:6}\t{line}" for n, line in enumerate(source("net").split("\n"), 40))
    prompt = last_prompt(history_of([("cat -n src/invoice.py", numbered), *listings(16)]))
    assert f"<output line=40>\n{source('net')}\n</output>" in prompt


def test_a_persons_later_words_stay_as_their_own_messages():
    words = user("Wait: 别动 the billing module.\n```\nraise Stop()\nraise Stop()\n```")
    history = history_of([*listings(2), assistant("Shall I go on?"), words, *listings(20, 2)])
    sent = play(history)[-1].messages
    assert sent[1:4:2] == [user(TASK), words]
    assert "Shall I go on?" not in str(sent)


def test_a_persons_words_beside_a_result_stay():
    history = history_of(listings(40), as_anthropic_blocks)
    history[3]["content"].append({"type": "text", "text": "Be gentle, and leave billing alone"})
    prompt = last_prompt(history, policy=Policy("agent", keep_steps=2, working_set_steps=1))
    assert "<user>\nBe gentle, and leave billing alone\n</user>" in prompt
    assert "entry number 149 of part 0\n" not in prompt


def test_a_system_message_among_dropped_steps_still_follows_a_users():
    history = history_of([*listings(2), system("Mind the clock."), *listings(16, 2)])
    roles = [message["role"] for message in play(history)[-1].messages]
    assert roles[:5] == ["system", "user", "system", "assistant", "user"]


def test_the_cheaper_a_cache_read_the_rarer_the_cuts():
    history = history_of(listings(30))
    counts = [len(cuts(play(history, model=model))) for model in (CLAUDE, "gpt-4o", "gpt-4")]
    assert counts[0] < counts[1] < counts[2]


def test_it_cuts_when_the_cache_has_expired_anyway():
    history = history_of(listings(4))

    def pauses_before_the_last(call):
        return 10 * call + (600 if call == 4 else 0)

    assert cuts(play(history)) == []
    assert cuts(play(history, seconds=pauses_before_the_last)) == [4]
    for_an_hour = Policy("agent", keep_steps=2, cache="1h")
    assert play(history, for_an_hour, pauses_before_the_last)[-1].state["horizon"] == 0


def test_it_always_cuts_before_the_budget():
    steps = [(f"cat src/file{n}.py", source(f"name{n}", 60)) for n in range(30)]
    policy = Policy("agent", keep_steps=16, working_set_steps=500, budget_pct=50)
    results = play(history_of(steps), policy, input_limit=16_000)
    assert max(each.tokens_after for each in results) <= 8000
    assert len(cuts(results)) <= 8


def with_thinking(history):
    for number, message in enumerate(history):
        if message["role"] == "assistant":
            thinking = {"type": "thinking", "thinking": "Hm.", "signature": f"s{number}"}
            blocks = message["content"]
            if isinstance(blocks, str):
                blocks = [{"type": "text", "text": blocks}]
            message["content"] = [thinking, *blocks]
    return history


def test_a_loop_with_signed_thinking_waits_for_its_turn_to_end():
    loop = history_of(listings(16), as_anthropic_blocks)
    history = with_thinking([*loop, assistant("Done."), user("Now the taxes.")])
    results = play(history, seconds=lambda call: 600 * call, task_finished=True)
    assert cuts(results) == [17]
    assert "signature" not in str(results[-1].messages)


@pytest.mark.parametrize("strategy", ["agent", "summary", "layered"])
def test_an_edit_after_the_cut_keeps_the_state_usable(strategy):
    turns = [[user(listing(n)[1] + "?"), assistant(listing(n)[1])] for n in range(14)]
    history = with_thinking([message for turn in turns for message in turn])[:-1]
    policy = Policy(strategy, 8, 12, keep_steps=8)
    cut = trim(history, policy, model="gpt-4")
    assert cut.tokens_after < cut.tokens_before
    edited = [*history[:20], user("Something else.")]
    assert trim(edited, policy, cut.state, model="gpt-4").messages[-1] == edited[-1]


def test_marks_land_on_the_messages_that_they_were_chosen_for():
    policy = Policy("agent", keep_steps=2, cache="5m")
    sent = play(history_of(listings(16)), policy)[-1].messages
    marked = [at for at, message in enumerate(sent) if "cache_control" in str(message)]
    assert marked == [0, len(sent) - 1]


def test_the_tool_fetches_a_step_by_its_number_in_the_note():
    history = history_of(listings(16))
    assert 'Step 6: run {"command": "ls part5"}' in last_prompt(history)
    assert listing(5)[1] in fetch_step(history, 6)
    assert fetch_step(history[1:], "6") == fetch_step(history, 6)
    assert FETCH_STEP_TOOL["function"]["name"] == FETCH_STEP_TOOL_ANTHROPIC["name"] == "fetch_step"


@pytest.mark.parametrize("step", [0, 17, -1, "six", None, 1.5, [1]])
def test_a_wrong_step_gets_an_answer_for_the_model(step):
    assert "from 1 to 16" in fetch_step(history_of(listings(16)), step)


@pytest.mark.parametrize("run", ["ab12", "a-", "/a", "a.", " ", "1", "Error"])
def test_an_unbroken_megabyte_is_one_piece(run):
    [message] = read_messages([result("c", run * (2**20 // len(run)))])
    assert len(read_pieces(message, NO_FACTS).pieces) == 1


def test_what_is_stored_of_a_message_holds_no_text():
    [message, _] = read_messages(as_tool_calls(1, f"tee src/invoice.py\n{source('net')}", ""))
    stored = json.dumps(read_pieces(message, NO_FACTS).dump(lambda text: f"{len(text):010}"))
    assert "pieces" in stored
    assert "invoice" not in stored
    assert "total" not in stored


def test_an_edits_old_and_new_code_stay_under_their_names():
    old, new = "total = net_amount * (1 + 0.19)", "total = net_amount * (1 + VAT_RATE)"
    arguments = json.dumps({"path": "tax.py", "before": old, "after": new})
    call = {"id": "e", "type": "function", "function": {"name": "edit", "arguments": arguments}}
    edit = [assistant(None, tool_calls=[call]), result("e")]
    recap = play(history_of([*edit, *listings(12)]))[-1].messages[2]["content"]
    assert f"[before]\n{old}\n[after]\n{new}\n" in recap
