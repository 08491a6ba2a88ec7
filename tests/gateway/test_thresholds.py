from dataclasses import dataclass, fields

from ctxdash.services.live import thresholds
from ctxdash.services.live.thresholds import thresholds_text
from ctxdash.trim import Policy


def text_of(policy):
    return thresholds_text(policy, is_applied=True, summary_model="")


def test_the_text_is_the_one_that_stored_states_were_made_under():
    assert text_of(Policy()) == (
        "(Policy(strategy='summary', max_turns=8, summary_at=12, budget_pct=70, "
        "max_input_tokens=None, max_messages=None, summary_max_tokens=400, top_k=None, "
        "max_age_minutes=None, pin_max_tokens=None, pin_patterns=()), True, '')"
    )
    policy = Policy("window", 1, 2, 3, 4, 5, 6, 7, 8, 9, [r"订单\d+"])
    assert thresholds_text(policy, is_applied=False, summary_model="gpt-4o") == (
        "(Policy(strategy='window', max_turns=1, summary_at=2, budget_pct=3, "
        "max_input_tokens=4, max_messages=5, summary_max_tokens=6, top_k=7, "
        r"max_age_minutes=8, pin_max_tokens=9, pin_patterns=('订单\\d+',)), False, 'gpt-4o')"
    )


def test_every_field_of_a_policy_is_listed_as_bearing_on_the_cut_or_not():
    listed = [
        *thresholds.RELEASE_FIELDS,
        *thresholds.LATER_CUTTING_FIELDS,
        *thresholds.LATER_IGNORED_FIELDS,
    ]
    assert sorted(listed) == sorted(field.name for field in fields(Policy))


def test_a_later_field_counts_only_if_it_cuts_and_is_not_at_its_default(monkeypatch):
    @dataclass(frozen=True)
    class LaterPolicy(Policy):
        max_images: int = 3
        label: str = ""

    before = text_of(Policy())
    monkeypatch.setattr(thresholds, "LATER_CUTTING_FIELDS", ("max_images",))
    assert text_of(LaterPolicy(label="mine")) == before
    assert text_of(LaterPolicy(max_images=1)).endswith("pin_patterns=(), max_images=1), True, '')")
