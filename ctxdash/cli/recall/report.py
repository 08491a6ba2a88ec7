"""Writes a run's results as JSON or a table, and holds them to the pass mark."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.services.recall.results import Cell, Column, Results
from ctxdash.services.spending import spent_on
from ctxdash.store.models import RecallRun


def results_as_dict(results: Results) -> dict[str, Any]:
    return {
        "results": [cell.as_dict() for cell in results.cells.values()],
        "policies": [column.as_dict() for column in results.columns],
        "run": results.run.pk,
        "state": results.run.state,
        "failed_calls": results.failed_calls,
    }


def table_lines(results: Results) -> Iterator[str]:
    """Yields the table, with a column for each policy, and then its notes."""
    columns = results.columns
    yield _line([column.policy.strategy for column in columns], label="")
    for row in results.rows:
        label = base.printable(row.scenario.name)
        control = row.cells[0]
        if control and control.is_models_fault:
            label += " (the model fails it with full history)"
        elif control and control.doubts:
            label += " (check the scenario: it expects what it never plants)"
        yield _line([_cell_text(cell) for cell in row.cells], label)
    yield ""
    yield from _total_lines(columns, has_model=bool(results.run.model))
    yield ""
    for column in columns[1:]:
        yield str(column.policy)
    if results.failed_calls:
        yield "! marks a cell with failed calls, which count neither way."
    if spent := spent_on(results.run):
        yield f"Spent {money(spent)}."


def _total_lines(columns: list[Column], *, has_model: bool) -> Iterator[str]:
    yield _line([column.in_context for column in columns], "in context")
    if has_model:
        answered = [column.answered for column in columns]
        yield _line(answered, "answered, of those that full history passed")
        if any(column.admitted.of for column in columns):
            yield _line(
                [column.admitted for column in columns], "admitted, where it was never said"
            )
    yield _line(map(_tokens_text, columns), "input tokens")
    if has_model:
        yield _line(map(_cost_text, columns), "a message, with summaries")
        yield _line(map(_latency_text, columns), "median latency")


def _line(values: Iterable[object], label: str) -> str:
    return "".join(f"{value!s:>15}" for value in values) + f"  {label}"


def _tokens_text(column: Column) -> str:
    return f"{column.input_tokens:,.0f} ({percent(column.token_share)})"


def _cost_text(column: Column) -> str:
    return money(column.cost_a_message) if column.latency_ms else "-"


def _latency_text(column: Column) -> str:
    return f"{column.latency_ms:,.0f} ms" if column.latency_ms else "-"


def _cell_text(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.is_untested:
        return "no summary"
    if not cell.scenario.needed:
        context = "-"
    elif cell.trial.in_context:
        context = "kept"
    else:
        context = "LOST"
    if not cell.answers:
        return context
    warning = "!" if cell.failed_calls else ""
    return f"{context} {cell.answered}{warning}"


def enforce_pass_mark(columns: list[Column], run: RecallRun, mark: float) -> None:
    """Raises CommandError, naming each miss, if any of the columns falls below the mark."""
    misses = []
    for column in columns:
        policy = column.policy.brief
        rates = {
            "in context": column.in_context,
            "answered": column.answered,
            "admitted": column.admitted,
        }
        for name, rate in rates.items():
            if rate.share is not None and rate.share < mark:
                misses.append(f"{policy}: {name} {rate} ({percent_down(rate.share)})")
        if run.model and (reason := _why_no_answer_counts(column)):
            misses.append(f"{policy}: {reason}")
    if misses:
        raise CommandError(f"Below the mark of {percent_down(mark)}. {'; '.join(misses)}.")


def _why_no_answer_counts(column: Column) -> str:
    """Says why a column has no answers to hold to the mark; empty if it has some."""
    with_a_fact = [cell for cell in column.cells if cell.scenario.expect]
    counted = column.answered if with_a_fact else column.admitted
    if counted.of:
        return ""
    if with_a_fact and all(cell.doubts for cell in with_a_fact):
        return "even with full history no scenario passes, and each expects what it never plants"
    return "the model fails every scenario even with full history"
