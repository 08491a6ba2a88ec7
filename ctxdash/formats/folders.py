"""Picks out the logs in a folder or an archive, and leaves all else unopened."""

import gzip
import io
import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import PurePath
from typing import IO, cast

from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.zstd import ZstdFile

# `.jsonl.record` is where Claude Code logs its calls for a compaction.
_LOG_NAME = re.compile(r".+\.(?:jsonl(?:\.record|\.zst)?|ndjson|json|csv|tsv)(?:\.gz)?", re.I)
_NEVER_OPENED = re.compile(
    r"\..*|.*\.meta\.json|sessions-index\.json"
    r"|(?:auth|config|keys?|tokens?|secrets?|settings|.*credentials?)(?:\..*)?\.json",
    re.I,
)
_NEVER_ENTERED = ("__MACOSX", "node_modules", "tool-results")
_AGENT_HOMES = (".claude", ".codex")
_PROJECT_FOLDER = re.compile(r"-|[A-Za-z]--")  # Claude Code names one after its path.
_SIGNS_OF_A_HOME = (".credentials.json", "auth.json", "history.jsonl", "installation_id")
_LOG_FOLDERS_OF_A_HOME = ("projects", "sessions", "archived_sessions")


def worth_a_look(
    folder: str, subfolders: Collection[str], files: Collection[str]
) -> tuple[list[str], list[str]]:
    """Gives, of what a folder holds, the subfolders to enter and the files that may be logs.

    An agent's home also holds credentials and settings, so only its folders of logs are entered.
    """
    of_logs = [name for name in subfolders if name in _LOG_FOLDERS_OF_A_HOME]
    if folder in _AGENT_HOMES or (of_logs and any(name in files for name in _SIGNS_OF_A_HOME)):
        return of_logs, []
    to_enter = [
        name
        for name in subfolders
        if name in _AGENT_HOMES or not (name.startswith(".") or name in _NEVER_ENTERED)
    ]
    logs = [name for name in files if _LOG_NAME.fullmatch(name)]
    return to_enter, [name for name in logs if not _NEVER_OPENED.fullmatch(name)]


def is_among_an_agents_files(path: PurePath) -> bool:
    return any(part in _AGENT_HOMES or _PROJECT_FOLDER.match(part) for part in path.parts[:-1])


def is_a_subagents(path: PurePath) -> bool:
    """Such a log is read last: it may open with a copy of its session's."""
    return path.name.startswith("agent-") or "subagents" in path.parts[-4:]


class Listing:
    """The files that came together, in which a log's reader can find those that belong with it."""

    def __init__(
        self, paths: Iterable[PurePath], open_file: Callable[[PurePath], IO[bytes]]
    ) -> None:
        self._unlisted = paths
        self._open_file = open_file

    def open(self, path: PurePath) -> IO[bytes]:
        file = self._open_file(path)
        if path.suffix == ".zst":  # Codex packs its old rollouts.
            return io.BufferedReader(ZstdFile(file))
        return file

    def surroundings_of(self, path: PurePath) -> Surroundings:
        return Surroundings(path, self._open_other)

    @cached_property
    def _by_name(self) -> dict[str, PurePath]:
        return {re.sub(r"\.(?:gz|zst)$", "", path.name): path for path in self._unlisted}

    def _open_other(self, name_ending: str) -> IO[bytes] | None:
        path = self._by_name.get(name_ending)
        if path is None and name_ending.startswith("-"):  # A rollout's name opens with its time.
            named = (each for name, each in self._by_name.items() if name.endswith(name_ending))
            path = next(named, None)
        if path is None:
            return None
        try:
            file = self.open(path)
        except OSError:  # Its log is read without it.
            return None
        return cast(IO[bytes], gzip.GzipFile(fileobj=file)) if path.suffix == ".gz" else file
