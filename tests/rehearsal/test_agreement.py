from dataclasses import replace

import pytest

from ctxdash.rehearsal.agreement import Score, Verdict, agreement_of, with_marks
from tests.rehearsal.simulation import World

RUNS = 300


@pytest.mark.parametrize("steadiness", [1, 0.96, 0.8, 0.3])
@pytest.mark.parametrize(("conversations", "calls"), [(20, 5), (100, 1)])
def test_noise_is_seldom_called_worse_and_a_loss_at_the_margin_seldom_passes(
    steadiness, conversations, calls
):
    world = World(conversations, calls, steadiness)
    assert world.verdicts(RUNS)[Verdict.WORSE] <= 0.03
    assert replace(world, loss=0.1).verdicts(RUNS)[Verdict.NO_WORSE] <= 0.04


def test_a_loss_of_whole_conversations_seldom_passes():
    world = World(50, 4, steadiness=0.96, loss=0.1, loses_whole_conversations=True)
    assert world.verdicts(RUNS)[Verdict.NO_WORSE] <= 0.05


def test_enough_calls_settle_it_either_way():
    assert World(400, 1, steadiness=0.96).verdicts(100)[Verdict.NO_WORSE] >= 0.95
    assert World(100, 1, steadiness=0.8, loss=0.4).verdicts(100)[Verdict.WORSE] >= 0.95


@pytest.mark.parametrize("steadiness", [0, 0.3])
def test_a_model_that_seldom_agrees_with_itself_clears_nothing(steadiness):
    assert World(2000, 1, steadiness).verdicts(10)[Verdict.NO_WORSE] == 0


@pytest.mark.parametrize(("conversations", "calls"), [(1, 500), (10, 50), (25, 1)])
def test_perfect_agreement_in_a_small_sample_is_too_few(conversations, calls):
    assert World(conversations, calls, steadiness=1).verdicts(1) == {Verdict.TOO_FEW: 1}


def test_marks_settle_their_own_calls():
    scores = [Score(1, 0, 1, is_fine=True), Score(2, 0.5, 0, is_fine=False), Score(3, 0, 1)]
    assert [(each.trimmed, each.full) for each in with_marks(scores)] == [(1, 1), (0, 1), (0, 1)]


def test_forgiving_chance_differences_does_not_hide_a_real_loss():
    """A tenth of the calls have each of the three answers differ by chance; a tenth are lost."""
    kinds = [(0.5, 0, None)] * 2 + [(0, 1, True), (0, 1, None)] + [(1, 1, None)] * 6
    scores = [Score(number, *kind) for number, kind in enumerate(kinds * 30)]
    assert agreement_of(scores).difference.value == pytest.approx(-0.1)
    assert agreement_of(with_marks(scores)).difference.value == pytest.approx(-0.1)
