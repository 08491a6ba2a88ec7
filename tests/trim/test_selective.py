import json
from datetime import timedelta

import pytest

from ctxdash.trim import Policy, trim
from tests.builders import START, assistant, chat, sized, system, user

TOPICS = {
    "en": [
        "hello",
        "hiking boots",
        "bread recipes",
        "adopting a puppy",
        "train timetables",
        "guitar strings",
    ],
    "zh": ["你好", "登山鞋", "烤面包的做法", "领养小狗", "火车时刻表", "吉他琴弦"],
}


def history(question, language="en", apart=4):
    """Each topic's turn, with unrelated turns between."""
    messages = [system()]
    for topic in TOPICS[language]:
        messages += [user(topic), assistant("ok")] + [user("hm"), assistant("mm")] * apart
    return [*messages, user(question)]


def topics_sent(trimmed):
    return [
        m["content"] for m in trimmed.messages[:-1] if m["role"] == "user" and m["content"] != "hm"
    ]


@pytest.mark.parametrize(
    ("language", "question"), [("en", "Which puppies were adopted?"), ("zh", "小狗后来怎么样了？")]
)
def test_the_relevant_turn_comes_back_after_the_opening(language, question):
    trimmed = trim(history(question, language), Policy("selective", max_turns=1, top_k=1))
    assert topics_sent(trimmed) == [TOPICS[language][0], TOPICS[language][3]]


def test_turns_keep_their_order_and_neighbours_count():
    policy = Policy("selective", max_turns=0, top_k=2)
    assert topics_sent(trim(history("guitar strings or boots?"), policy))[1:] == [
        "hiking boots",
        "guitar strings",
    ]
    beside = topics_sent(trim(history("puppy?", apart=0), Policy("selective", max_turns=0)))
    assert beside[1:] == TOPICS["en"][2:5]


def test_an_order_number_from_turn_2_survives_to_a_refund_at_turn_15():
    messages = chat(15)
    messages[3], messages[-1] = user("It's about 77310-A."), user("can I get a refund?")
    for cap in (None, 120):
        trimmed = trim(messages, Policy("selective", max_turns=3, max_input_tokens=cap))
        assert "77310-A" in str(trimmed.messages)
        assert len(trimmed.messages) < 20


def test_a_cap_is_filled_by_relevance():
    messages = history("bread?")
    messages[2::2] = [assistant(sized(30, n)) for n in range(30)]
    trimmed = trim(messages, Policy("selective", max_turns=1, max_input_tokens=400))
    assert 350 < trimmed.tokens_after <= 400
    assert "bread recipes" in topics_sent(trimmed)


def test_a_turn_with_a_corrected_value_is_not_brought_back():
    messages = chat(12)
    messages[3], messages[9] = user("My locker is 4821."), user("Correction: my locker is 4812.")
    sent = str(
        trim([*messages[:-1], user("Which locker?")], Policy("selective", max_turns=1)).messages
    )
    assert ("4812" in sent, "4821" in sent) == (True, False)


def test_old_turns_drop_out_by_their_timestamps_or_by_when_they_were_first_seen():
    policy = Policy("selective", max_age_minutes=30)
    times = [START + timedelta(minutes=20 * turn) for turn in range(6)]
    stamped = chat(6)
    stamped[1::2] = [
        m | {"timestamp": at.isoformat()} for m, at in zip(stamped[1::2], times, strict=True)
    ]
    state = None
    for turn, at in enumerate(times, 1):
        remembered = trim(chat(turn), policy, state, now=at)
        state = json.loads(json.dumps(remembered.state))
    for trimmed in (trim(stamped, policy), remembered):
        assert topics_sent(trimmed) == ["question 1", "question 5"]


def test_embeddings_find_what_words_miss_and_each_message_is_embedded_once():
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return [[1.0, 0.0] if "puppy" in text or "dog" in text else [0.1, 1.0] for text in texts]

    policy, first = Policy("selective", max_turns=1, top_k=1), history("And the dog?")
    assert topics_sent(trim(first, policy)) == ["hello"]
    trimmed = trim(first, policy, embed=embed)
    assert topics_sent(trimmed) == ["hello", "adopting a puppy"]
    trim(
        [*first, assistant("fine"), user("good")],
        policy,
        json.loads(json.dumps(trimmed.state)),
        embed=embed,
    )
    assert len(embedded) == len(set(embedded))


def test_a_failed_embedding_leaves_the_ranking_by_words():
    trimmed = trim(history("puppy?"), Policy("selective", max_turns=1), embed=lambda texts: 1 / 0)
    assert "adopting a puppy" in topics_sent(trimmed)
    assert "Embedding failed" in trimmed.reasons[-1]
