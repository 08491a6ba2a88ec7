"""`ctxdash import --dry-run`: prints how files would be read, and stores nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from django.utils import timezone

from ctxdash.cli import base, import_hints
from ctxdash.formats import Item, Problem
from ctxdash.formats.agents.surroundings import NOWHERE
from ctxdash.formats.files import preview_file, read_file, read_if_known
from ctxdash.formats.folders import Listing
from ctxdash.formats.tables import TableOptions, UnknownColumns
from ctxdash.formats.tables.options import zone_named
from ctxdash.formats.tables.preview import TablePreview
from ctxdash.lib import numbers
from ctxdash.lib.i18n import ngettext
from ctxdash.services.ingest import folders
from ctxdash.services.ingest.dry_run import DryRun, Forecast, PreviewRow

_MODELS_SHOWN = 8
_HEADINGS = (
    "line", "time", "model", "input", "cache read", "cache write", "output", "cost", "conversation",
    "user",
)  # fmt: skip
_OF_TEXT = ("time", "model", "conversation", "user")


@dataclass
class DryRunPrinter:
    dry_run: DryRun
    options: TableOptions
    write: Callable[[str], None]
    problems: int = field(default=0, init=False)

    def show(self, name: str) -> None:
        """Reads a file or a folder to its end, and prints what an import of it would store."""
        self.dry_run.forecast = Forecast()
        try:
            if name != "-" and Path(name).is_dir():
                self._read_folder(Path(name))
            else:
                self._read_named_file(name)
        except OSError as error:
            self._say_unreadable(error)
            return
        self._print(f"{name}: ", _forecast_lines(self.dry_run.forecast))
        if twin := self.dry_run.twin_named(Path(name).name):
            self.write(f"  {import_hints.about_twin(twin)}")

    def _read_folder(self, folder: Path) -> None:
        logs, listing = folders.find_logs(folder, self._say_unreadable)
        for log in base.progress(iterable=logs, desc=folder.name, unit=" files"):
            name = str(log.path)
            try:
                with listing.open(log.path) as file:
                    items = read_if_known(file, self.options, listing.surroundings_of(log.path))
                    self._read(name, items or iter(()), is_followed=True)
            except UnknownColumns as error:
                self._ask(name, error)
            except OSError as error:
                self._say_unreadable(error)

    def _read_named_file(self, name: str) -> None:
        path = Path(name)
        listing: Listing | None = None
        if name != "-" and path.is_file():
            listing = folders.listing_beside(path)
        with listing.open(path) if listing else base.opened(name) as file:
            if preview := preview_file(file, self.options):
                self._print(f"{name}: ", _table_lines(preview, self.dry_run, self.options))
            surroundings = listing.surroundings_of(path) if listing else NOWHERE
            try:
                self._read(name, read_file(file, self.options, surroundings), is_followed=False)
            except UnknownColumns as error:
                self._ask(name, error)

    def _read(self, name: str, items: Iterator[Item], *, is_followed: bool) -> None:
        def report(problem: Problem) -> None:
            self._say_problem(f"{name}:{problem.line}: {import_hints.with_flag(problem.cause)}")

        self.dry_run.read(items, report, is_followed=is_followed)

    def _ask(self, name: str, error: UnknownColumns) -> None:
        self._say_problem(f"{name}:{error.line}: {import_hints.question_with_flag(error)}")

    def _say_unreadable(self, error: OSError) -> None:
        self._say_problem(f"{error.filename}: can't be read: {error.strerror or error}")

    def _say_problem(self, message: str) -> None:
        self.problems += 1
        base.notice(message)

    def _print(self, opening: str, lines: Iterator[str]) -> None:
        for number, line in enumerate(lines):
            self.write(base.printable(("  " if number else opening) + line.replace("\n", " ")))


def _table_lines(preview: TablePreview, dry_run: DryRun, options: TableOptions) -> Iterator[str]:
    header = preview.header
    if not header.names:
        return
    yield f"a table, with its header on line {header.line}"
    used = [f"{ours}={header.label(index)!r}" for ours, index in header.places.items()]
    unused = [f"{column.name!r} ({column.example})" for column in preview.unused]
    yield f"Columns used: {', '.join(used) or 'none'}"
    yield f"Columns not used: {', '.join(unused) or 'none'}"
    yield f"Time zone: {preview.time_zone}, for times that name none (--time-zone)"
    yield f"Date order: {preview.date_order or 'none given or seen'} (--date-order)"
    yield f"Encoding: {options.encoding or 'UTF-8 or UTF-16'} (--encoding)"
    if rows := dry_run.rows_of(preview):
        yield from _row_lines(rows, preview.time_zone)


def _row_lines(rows: list[PreviewRow], time_zone: str) -> Iterator[str]:
    table = [list(_HEADINGS), *(_cells(row, time_zone) for row in rows)]
    whole = [cells for cells in table if len(cells) == len(_HEADINGS)]
    widths = [max(map(len, column)) for column in zip(*whole, strict=True)]
    for cells in table:
        aligned = (
            cell.ljust(width) if heading in _OF_TEXT else cell.rjust(width)
            for cell, width, heading in zip(cells, widths, _HEADINGS, strict=False)
        )
        yield "  ".join(aligned).rstrip()


def _cells(row: PreviewRow, time_zone: str) -> list[str]:
    call = row.call
    if call is None:
        why = f"rejected: {row.problem}" if row.problem else f"passed over: {row.skipped}"
        return [str(row.line), why]
    local_time = call.timestamp.astimezone(zone_named(time_zone))
    counts = (
        call.input_tokens,
        call.cache_read_tokens,
        call.cache_write_tokens,
        call.output_tokens,
    )
    return [
        str(row.line),
        f"{local_time:%Y-%m-%d %H:%M:%S}" if call.is_dated else "no time",
        call.model[:40] or "no model",
        *(f"{count:,}" for count in counts),
        numbers.money(call.cost_usd),
        row.conversation_id[:24] or "-",
        call.user[:24] or "-",
    ]


def _forecast_lines(forecast: Forecast) -> Iterator[str]:
    parts = [f"{_calls(forecast.calls)} would be imported"]
    if forecast.duplicates:
        parts.append(f"{forecast.duplicates:,} already there or repeated")
    if forecast.rejected:
        parts.append(ngettext("{0} record", "{0} records", forecast.rejected) + " rejected")
    yield ", ".join(parts)
    if forecast.calls:
        tokens = f"{forecast.input_tokens:,} tokens in, {forecast.output_tokens:,} out"
        is_any_priced = forecast.calls > forecast.unpriced
        yield f"{tokens}, {numbers.money(forecast.cost_usd)}" if is_any_priced else tokens
        models = forecast.models.most_common(_MODELS_SHOWN)
        yield "Models: " + ", ".join(f"{name or 'none'} ({count:,})" for name, count in models)
    if forecast.first and forecast.last:
        first, last = map(timezone.localtime, (forecast.first, forecast.last))
        yield f"From {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M %Z}"
    if forecast.undated:
        yield f"{_calls(forecast.undated)}: no timestamp, so dated and priced as of now"
    if forecast.unpriced:
        yield f"{_calls(forecast.unpriced)}: unpriced"
    for reason, number in forecast.skipped.items():
        yield f"{ngettext('{0} record', '{0} records', number)}: skipped: {reason}"


def _calls(number: int) -> str:
    return ngettext("{0} call", "{0} calls", number)
