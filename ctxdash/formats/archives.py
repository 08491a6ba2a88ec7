"""Reads the logs in a zip archive, without unpacking it."""

import lzma
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath, PurePosixPath
from typing import IO

from ctxdash.formats import Item, Problem
from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.folders import Listing, is_a_subagents, worth_a_look
from ctxdash.formats.tables import UnknownColumns
from ctxdash.lib.i18n import gettext_noop

MAX_MEMBERS = 100_000
MAX_UNPACKED_BYTES = 8 << 30

# Gives a file's items, or None if it is no log.
ReadIfKnown = Callable[[IO[bytes], Surroundings], Iterator[Item] | None]

_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_PARTS_OF_A_WORKBOOK = ("[Content_Types].xml", "mimetype")  # Office's, and OpenDocument's.
_ENCRYPTED = 0x1  # Among a member's flags.
_DEEPEST = 100
_ZIP_ERRORS = (
    zipfile.BadZipFile, NotImplementedError, OSError, EOFError, zlib.error, lzma.LZMAError,
)  # fmt: skip
_DAMAGED = gettext_noop("this is a workbook or a zip archive that is damaged or cut short")
_WORKBOOK = gettext_noop("this is a workbook; save it as CSV UTF-8")
_HAS_A_PASSWORD = gettext_noop("this zip archive has a password; pack it again without one")
_NO_LOGS = gettext_noop("this zip archive holds no log of a kind that ctxdash reads")
_TOO_MANY = gettext_noop("this zip archive holds more than %(limit)s files; split it") % {
    "limit": f"{MAX_MEMBERS:,}"
}
_TOO_LARGE = gettext_noop("the logs in this zip archive come to more than %(limit)s GiB; split it")
_IN_A_MEMBER = gettext_noop("in the file %(name)s: %(cause)s")
_QUESTION = gettext_noop("%(cause)s (this table can be imported by itself)")


def is_zip(opening: bytes) -> bool:
    return opening.startswith(_MAGIC)


def read_archive(file: IO[bytes], read_if_known: ReadIfKnown) -> Iterator[Item]:
    """Reads every log in the archive. One that is past a limit is refused before any is read."""
    try:
        archive = zipfile.ZipFile(file)
    except (*_ZIP_ERRORS, ValueError):
        yield Problem(1, _DAMAGED)
        return
    if len(archive.infolist()) > MAX_MEMBERS:
        yield Problem(1, _TOO_MANY)
        return
    members: dict[PurePath, zipfile.ZipInfo] = {
        PurePosixPath(member.filename.replace("\\", "/").lstrip("/")): member
        for member in archive.infolist()
        if member.filename and not member.is_dir()
    }
    logs = _possible_logs(members)
    if cause := _cause_to_refuse(archive, [members[path] for path in logs]):
        yield Problem(1, cause)
        return
    readable = [path for path, member in members.items() if not member.flag_bits & _ENCRYPTED]
    listing = Listing(readable, lambda path: archive.open(members[path]))
    logs.sort(key=lambda path: (is_a_subagents(path), members[path].date_time, path))
    has_a_log = False
    for path in logs:
        for item in _read_member(listing, path, read_if_known):
            has_a_log = True
            if isinstance(item, Problem):
                yield Problem(item.line, _IN_A_MEMBER % {"name": path.name, "cause": item.cause})
            else:
                yield item
    if not has_a_log:
        yield Problem(1, _NO_LOGS)


def _possible_logs(members: Iterable[PurePath]) -> list[PurePath]:
    files: dict[PurePath, set[str]] = defaultdict(set)
    subfolders: dict[PurePath, set[str]] = defaultdict(set)
    for path in members:
        if len(path.parts) <= _DEEPEST:
            files[path.parent].add(path.name)
    for folder in list(files):
        for inner in [folder, *folder.parents][:-1]:
            subfolders[inner.parent].add(inner.name)
    logs = []
    to_visit: list[PurePath] = [PurePosixPath()]
    while to_visit:
        folder = to_visit.pop()
        to_enter, names = worth_a_look(folder.name, subfolders[folder], files[folder])
        to_visit += [folder / name for name in to_enter]
        logs += [folder / name for name in names]
    return logs


def _cause_to_refuse(archive: zipfile.ZipFile, logs: list[zipfile.ZipInfo]) -> str:
    """The sizes can be trusted, as zipfile gives no more of a member than it declares."""
    if not set(archive.namelist()).isdisjoint(_PARTS_OF_A_WORKBOOK):
        return _WORKBOOK
    if any(member.flag_bits & _ENCRYPTED for member in logs):
        return _HAS_A_PASSWORD
    if sum(member.file_size for member in logs) > MAX_UNPACKED_BYTES:
        return _TOO_LARGE % {"limit": MAX_UNPACKED_BYTES >> 30}
    return ""


def _read_member(listing: Listing, path: PurePath, read_if_known: ReadIfKnown) -> Iterator[Item]:
    try:
        with listing.open(path) as file:
            yield from read_if_known(file, listing.surroundings_of(path)) or ()
    except UnknownColumns as error:
        yield Problem(error.line, _QUESTION % {"cause": error})
    except _ZIP_ERRORS as error:
        yield Problem(1, gettext_noop("can't be unpacked: %(error)s") % {"error": error})
