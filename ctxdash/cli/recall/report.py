"""Writes a run's results as JSON or a table, and holds them to the pass mark."""

from collections.abc import Iterator
from typing import Any

from django.core.management import CommandError

from ctxdash.cli import base
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.services.recall.results import Cell, Column, Rate, Results
from ctxdash.services.recall.spending import spent_on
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
    def line(cells: list[Any], name: str) -> str:
        return "".join(f"{cell!s:>15}" for cell in cells) + f"  {name}"

    columns = results.columns
    yield line([column.policy.strategy for column in columns], "")
    for scenario, cells in results.rows:
        fault = ""
        if cells[0] and cells[0].is_models_fault:
            fault = " (the model fails it with full history)"
        yield line([*map(_shown, cells)], base.printable(scenario.name) + fault)
    yield ""
    yield line([column.in_context for column in columns], "in context")
    if results.run.model:
        yield line(
            [column.answered for column in columns], "answered, of those that full history passed"
        )
    yield line(
        [f"{c.input_tokens:,.0f} ({percent(c.token_share)})" for c in columns], "input tokens"
    )
    if results.run.model:
        yield line(
            [money(c.cost_a_message) if c.latency_ms else "-" for c in columns],
            "a message, with summaries",
        )
        yield line(
            [f"{c.latency_ms:,.0f} ms" if c.latency_ms else "-" for c in columns], "median latency"
        )
    yield from ("", *(str(column.policy) for column in columns[1:]))
    if results.failed_calls:
        yield "! marks a cell with failed calls, which count neither way."
    if spent := spent_on(results.run):
        yield f"Spent {money(spent)}."


def _shown(cell: Cell | None) -> str:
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
    def below(name: str, rate: Rate) -> str:
        return (
            f"{name} {rate} ({percent_down(rate.share)})"
            if rate.share is not None and rate.share < mark
            else ""
        )

    misses = []
    for column in columns:
        found = [below("in context", column.in_context), below("answered", column.answered)]
        if run.model and not column.answered.of:
            found.append("the model fails every scenario even with full history")
        misses += [f"{column.policy.brief}: {miss}" for miss in found if miss]
    if misses:
        raise CommandError(f"Below the mark of {percent_down(mark)}. {'; '.join(misses)}.")
