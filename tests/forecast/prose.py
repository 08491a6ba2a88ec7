"""Invented text for a freight company's help desk: prose, facts, passages and tools' output."""

import json

TOPICS = (
    "refund", "invoice", "shipment", "warranty", "subscription", "customs", "pallet", "insurance",
    "delivery", "contract", "discount", "warehouse", "password", "appointment", "packaging",
)  # fmt: skip
_SUBJECTS = (
    "the carrier", "our billing team", "the regional depot", "a supervisor", "the supplier",
    "the night shift", "your account manager", "the driver", "the compliance department",
)  # fmt: skip
_VERBS = (
    "reviews", "confirms", "records", "updates", "holds", "approves", "investigates", "returns",
    "schedules", "recalculates", "checks", "forwards",
)  # fmt: skip
_CLAUSES = (
    "before the goods leave the building", "once the paperwork is complete",
    "unless the customer objects in writing", "at the end of each working week",
    "when the weight differs from the declaration", "so that nothing is charged twice",
    "if the original confirmation has gone missing", "as soon as a slot is free",
    "although international orders can take longer", "and then sends a short note",
)  # fmt: skip
_QUESTIONS = (
    "What happens to the {} next?", "Can you explain how the {} works?",
    "Who should I ask about the {}?", "Is there a faster way to settle the {}?",
)  # fmt: skip


def paragraph(rng, words, topic=None):
    """Sentences of about that many words in all."""
    sentences = []
    while words > 0:
        about = topic if topic and rng.random() < 0.5 else rng.choice(TOPICS)
        sentence = f"{rng.choice(_SUBJECTS)} {rng.choice(_VERBS)} the {about}"
        sentences.append(f"{sentence} {rng.choice(_CLAUSES)}.".capitalize())
        words -= len(sentences[-1].split())
    return " ".join(sentences)


def reference(rng):
    return f"{rng.choice(('ORD', 'INV', 'SHP'))}-{rng.randrange(10_000, 100_000)}"


def question(rng, topic, about=None):
    """A user's message, which states the reference `about` if there is one."""
    sentences = [paragraph(rng, rng.choice((0, 10, 10, 25, 60)), topic)]
    if about:
        sentences.append(f"My {topic} is {about}, for ${rng.randrange(20, 900)}.50.")
    sentences.append(rng.choice(_QUESTIONS).format(topic))
    return " ".join(sentences).strip()


def passages(rng, topic):
    return "\n\n".join(
        f"Source: kb/{topic}-{rng.randrange(1, 40)}.md\n{paragraph(rng, rng.randint(60, 130), topic)}"
        for _ in range(rng.randint(2, 4))
    )


def tool_schema(rng, topic):
    properties = {
        "reference": {"type": "string", "description": paragraph(rng, 10, topic)},
        "limit": {"type": "integer", "description": "The most records to return."},
    }
    function = {
        "name": f"find_{topic}",
        "description": paragraph(rng, 30, topic),
        "parameters": {"type": "object", "properties": properties, "required": ["reference"]},
    }
    return {"type": "function", "function": function}


def tool_result(rng, topic):
    """A short status, a document, or a list of records."""
    kind = rng.random()
    if kind < 0.3:
        return json.dumps({"id": reference(rng), "status": "accepted"})
    if kind < 0.6:
        return paragraph(rng, rng.randint(100, 600), topic)
    records = [
        {
            "id": reference(rng),
            "status": rng.choice(("open", "held", "closed")),
            "amount": rng.randrange(500, 90_000) / 100,
            "note": paragraph(rng, 10, topic),
        }
        for _ in range(rng.randint(3, 12))
    ]
    return json.dumps({"records": records})
