"""Finds the logs in a folder, and remembers which have been imported as they now are."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from django.db.models import Sum

from ctxdash.formats.entry import identity_of
from ctxdash.formats.folders import Listing, is_a_subagents, worth_a_look
from ctxdash.store.models import Project, ReadFile


class Found(NamedTuple):
    """A file that may be a log, as it was before it was read."""

    path: Path
    size: int
    modified_ns: int
    is_named: bool  # By the user, and not just found in a folder.

    @classmethod
    def at(cls, path: Path, *, is_named: bool = False) -> "Found":
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns, is_named)


def find_logs(folder: Path, on_error: Callable[[OSError], None]) -> tuple[list[Found], Listing]:
    """Lists the files beneath a folder that may be logs, oldest first, so a fork follows its parent."""
    logs = []
    companions = []
    for place, subfolders, files in os.walk(folder, onerror=on_error):
        to_enter, names = worth_a_look(Path(place).absolute().name, subfolders, files)
        subfolders[:] = to_enter
        companions += [Path(place, name) for name in files if name.endswith(".meta.json")]
        for path in (Path(place, name) for name in names):
            try:
                if path.is_file():
                    logs.append(Found.at(path))
            except FileNotFoundError:  # The agent has just moved it.
                continue
            except OSError as error:
                on_error(error)
    logs.sort(key=lambda log: (is_a_subagents(log.path), log.modified_ns, log.path))
    return logs, Listing([*companions, *(log.path for log in logs)], _open)


def listing_beside(file: Path) -> Listing:
    """Gives the files in the same folder as one that was named alone."""
    return Listing(_files_in(file.parent), _open)


def _files_in(folder: Path) -> Iterator[Path]:
    yield from (path for path in folder.glob("*.json*") if path.is_file())


def _open(path: PurePath) -> IO[bytes]:
    return Path(path).open("rb")


class ReadFiles:
    """Knows which files a project has imported whole, as they now are."""

    def __init__(self, project: Project, manner: object) -> None:
        """`manner` is all that could make the same file give something new, as JSON."""
        self._project = project
        # Any file may hold an undone call, even one that a later import found it in.
        undone = project.imports.aggregate(calls=Sum("undo__calls_removed", default=0))["calls"]
        self._manner = [manner, project.keep_text, int(undone)]
        self._versions = dict(project.read_files.values_list("path_key", "version_key"))

    def is_unchanged(self, file: Found) -> bool:
        return self._versions.get(self._path_key(file)) == self._version_key(file)

    def note(self, file: Found) -> None:
        """Call this once the file's calls are committed."""
        row = ReadFile(
            project=self._project,
            path_key=self._path_key(file),
            version_key=self._version_key(file),
        )
        ReadFile.objects.bulk_create(
            [row],
            update_conflicts=True,
            unique_fields=["project", "path_key"],
            update_fields=["version_key"],
        )
        self._versions[row.path_key] = row.version_key

    def _path_key(self, file: Found) -> str:
        return self._project.call_key(os.fsencode(file.path.absolute()))

    def _version_key(self, file: Found) -> str:
        version = [file.size, file.modified_ns, file.is_named, self._manner]
        return self._project.call_key(identity_of(version))
