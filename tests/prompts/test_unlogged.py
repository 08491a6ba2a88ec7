import pytest

from ctxdash.prompts.unlogged import PromptSize, scales_beside_fixed_part


def prompts(fixed_parts, ratio=1.2):
    """Each adds 5,000 estimated tokens, which the provider counts at `ratio`."""
    return [
        PromptSize(5000 * number, fixed + round(ratio * 5000 * number))
        for number, fixed in enumerate(fixed_parts, 1)
    ]


def last_scale(sizes):
    return list(scales_beside_fixed_part(sizes))[-1]


def test_the_scale_is_the_tokenizers_whatever_the_fixed_part():
    assert last_scale(prompts([20_000] * 6)) == pytest.approx(1.2, abs=0.01)


def test_tools_that_are_loaded_midway_dont_pass_for_history():
    assert last_scale(prompts([20_000] * 3 + [35_000] * 3)) == pytest.approx(1.2, abs=0.01)


def test_results_that_were_cleared_unseen_dont_eat_into_the_fixed_part():
    cleared = PromptSize(35_000, 20_000 + 24_500)
    assert last_scale([*prompts([20_000] * 6), cleared]) == pytest.approx(0.7, abs=0.01)


def test_a_compaction_keeps_the_scale_and_corrects_the_fixed_part():
    began_with_unlogged_history = prompts([90_000] * 6)
    compacted = PromptSize(2000, 20_000 + 2400, follows_compaction=True)
    assert last_scale([*began_with_unlogged_history, compacted]) == pytest.approx(1.2, abs=0.01)


def test_messages_never_exceed_the_bill():
    assert last_scale([PromptSize(1000, 20_000), PromptSize(100_000, 21_000)]) == 0.21
