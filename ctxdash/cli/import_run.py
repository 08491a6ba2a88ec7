"""One run of `ctxdash import` over its files and folders, made once or again and again."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from ctxdash.cli import base, import_hints
from ctxdash.formats import Item, Problem
from ctxdash.formats.agents.surroundings import NOWHERE
from ctxdash.formats.files import is_an_agents_log, read_file, read_if_known
from ctxdash.formats.folders import Listing, is_among_an_agents_files
from ctxdash.formats.tables import TableOptions, UnknownColumns
from ctxdash.lib.i18n import ngettext
from ctxdash.lib.whole_lines import whole_lines
from ctxdash.services.ingest import folders, import_report, imports
from ctxdash.services.ingest.batches import Additions, ingest
from ctxdash.services.ingest.folders import Found, ReadFiles
from ctxdash.services.ingest.import_counts import ImportCounts
from ctxdash.store.models import Import, Project

_LINE_BY_LINE = (".jsonl", ".ndjson", ".csv", ".tsv")
_SETTLING_SECONDS = 30  # A last line that has stood this long without its line break is whole.
_NAMES_SHOWN = 5


@dataclass
class _Outcome:
    """What became of the files under one of the command's paths."""

    counts: ImportCounts = field(default_factory=ImportCounts)
    read: int = 0
    unchanged: int = 0
    passed_over: list[str] = field(default_factory=list)


class ImportRun:
    def __init__(
        self,
        project: Project,
        names: list[str],
        table: TableOptions,
        model: str,
        additions: Additions,
        *,
        is_watching: bool = False,
    ) -> None:
        self._project = project
        self._names = names
        self._table = table
        self._model = model
        self._additions = additions
        self._is_watching = is_watching
        self._read_files = ReadFiles(project, manner=[asdict(table), model])
        self._record: Import | None = None
        self._is_worth_listing = False
        self._has_reported = False
        self._said: set[str] = set()  # A watched file's problems are told once.
        self.problems = 0

    def import_what_is_new(self) -> None:
        """Goes once through all the paths. Raises ImportUndone."""
        for name in self._names:
            if Path(name).is_dir() and name != "-":
                self._report(name, self._import_folder(Path(name)), is_folder=True)
            else:
                self._report(name, self._import_named_file(name), is_folder=False)
        if self._record and not self._has_reported and (twin := imports.twin_of(self._record)):
            base.notice(f"  {import_hints.about_twin(twin)}")
        self._has_reported = True
        if self._record and self._is_worth_listing:
            imports.end(self._record)
        elif self._record:
            imports.drop_if_empty(self._record)
            self._record = None

    def _import_folder(self, folder: Path) -> _Outcome:
        outcome = _Outcome()
        logs, listing = folders.find_logs(folder, self._say_unreadable)
        changed = [log for log in logs if not self._read_files.is_unchanged(log)]
        outcome.unchanged = len(logs) - len(changed)
        with self._progress(folder.name, sum(log.size for log in changed)) as bar:
            for log in changed:
                self._import_found(log, listing, outcome, bar)
        return outcome

    def _import_named_file(self, name: str) -> _Outcome:
        outcome = _Outcome()
        path = Path(name)
        try:
            if name == "-" or not path.is_file():
                with base.opened(name) as file, self._progress(path.name, file.seek(0, 2)) as bar:
                    items = read_file(file, self._table, NOWHERE)
                    self._ingest(name, _with_progress(items, file, bar), outcome, is_followed=False)
                return outcome
            log = Found.at(path, is_named=True)
        except OSError as error:
            self._say_unreadable(error, name)
            return outcome
        if self._read_files.is_unchanged(log):
            outcome.unchanged = 1
        else:
            with self._progress(path.name, log.size) as bar:
                self._import_found(log, folders.listing_beside(path), outcome, bar, name)
        return outcome

    def _import_found(
        self, log: Found, listing: Listing, outcome: _Outcome, bar: Any, name: str = ""
    ) -> None:
        name = name or str(log.path)
        done_after = bar.n + log.size
        try:
            with listing.open(log.path) as opened:
                is_agents = is_an_agents_log(opened)
                is_followed = is_agents or self._is_watching or not log.is_named
                waits = not is_agents and self._may_end_in_half_a_line(log, opened)
                file = whole_lines(opened, log.size) if waits else opened
                read = read_file if log.is_named else read_if_known
                items = read(file, self._table, listing.surroundings_of(log.path))
                is_read = True
                if items is not None:
                    items = _with_progress(items, file, bar, done_after)
                    is_read = self._ingest(name, items, outcome, is_followed=is_followed)
                elif log.size and not waits and not is_among_an_agents_files(log.path):
                    outcome.passed_over.append(log.path.name)
        except UnknownColumns as error:
            self._ask_about_columns(name, error)
        except OSError as error:
            if log.is_named or not isinstance(error, FileNotFoundError):
                self._say_unreadable(error, name)
        else:
            if is_followed and is_read and not waits:
                self._read_files.note(log)
        bar.update(done_after - bar.n)

    def _may_end_in_half_a_line(self, log: Found, file: IO[bytes]) -> bool:
        is_fresh = time.time() - log.modified_ns / 1e9 < _SETTLING_SECONDS
        if not (self._is_watching and is_fresh and log.size and log.path.suffix in _LINE_BY_LINE):
            return False
        file.seek(log.size - 1)
        return file.read() != b"\n"

    def _ingest(
        self, name: str, items: Iterator[Item], outcome: _Outcome, *, is_followed: bool
    ) -> bool:
        """Stores a file's items. Tells whether it could be read."""

        def report(problem: Problem) -> None:
            self._say_problem(f"{name}:{problem.line}: {import_hints.with_flag(problem.cause)}")

        self._record = self._record or imports.begin_command(self._project, self._names)
        tally = self._record.tally
        try:
            counts = ingest(
                self._project,
                items,
                report,
                default_model=self._model,
                record=self._record,
                additions=self._additions,
                is_followed=is_followed,
            )
        except UnknownColumns as error:
            self._ask_about_columns(name, error)
            return False
        if _changed_anything(counts) or (counts.duplicates and not is_followed):
            self._is_worth_listing = True
        if self._has_reported:
            imports.forget_repeats(self._record, tally)
        outcome.counts.add(counts)
        outcome.read += 1
        return True

    def _report(self, name: str, outcome: _Outcome, *, is_folder: bool) -> None:
        counts = outcome.counts
        if self._has_reported:  # A watched file is read again, so most of it is old news.
            if counts.added:
                added = import_report.headline(ImportCounts(added=counts.added))
                base.notice(f"{time.strftime('%H:%M:%S')} {name}: {added}")
            return
        if is_folder:
            base.notice(f"{name}: {_folder_headline(outcome)}")
        elif outcome.unchanged:
            base.notice(f"{name}: 0 calls imported; unchanged since it was last imported")
        elif outcome.read:
            base.notice(f"{name}: {import_report.headline(counts)}")
        for remark in import_report.remarks(counts):
            base.notice(f"  {import_hints.with_flag(remark)}")
        if outcome.passed_over:
            names = ", ".join(sorted(outcome.passed_over)[:_NAMES_SHOWN])
            files = _files(len(outcome.passed_over))
            base.notice(f"  {files} passed over, as no log was found there: {names}")

    def _progress(self, description: str, size: int) -> Any:
        is_quiet = self._has_reported or not size
        return base.progress(
            total=size, desc=description, unit="B", unit_scale=True, disable=is_quiet
        )

    def _ask_about_columns(self, name: str, error: UnknownColumns) -> None:
        self._say_problem(f"{name}:{error.line}: {import_hints.question_with_flag(error)}")

    def _say_unreadable(self, error: OSError, name: str = "") -> None:
        self._say_problem(f"{name or error.filename}: can't be read: {error.strerror or error}")

    def _say_problem(self, message: str) -> None:
        if message in self._said:
            return
        if self._is_watching:
            self._said.add(message)
        self.problems += 1
        base.notice(message)


def _with_progress(
    items: Iterator[Item], file: IO[bytes], bar: Any, most: float = float("inf")
) -> Iterator[Item]:
    start = bar.n
    for item in items:
        if not file.closed:
            bar.update(min(start + file.tell(), most) - bar.n)
        yield item


def _changed_anything(counts: ImportCounts) -> bool:
    return bool(counts.added or counts.message_events or counts.completed.total())


def _folder_headline(outcome: _Outcome) -> str:
    if not (outcome.read or outcome.unchanged):
        return "no logs found in this folder"
    counts = outcome.counts
    has_records = counts.added or counts.duplicates or counts.rejected
    calls = import_report.headline(counts) if has_records else "0 calls imported"
    unchanged = f", {outcome.unchanged:,} unchanged" if outcome.unchanged else ""
    return f"{calls}; {_files(outcome.read)} read{unchanged}"


def _files(number: int) -> str:
    return ngettext("{0} file", "{0} files", number)
