"""Follow a folder tree by polling, which also works on network shares, unlike inotify.

A poll costs one `stat` per folder. Only a folder whose modification time changed is listed.
"""

import os
import time
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from pollenedge.errors import FileError
from pollenedge.frames.folders import check_depth, list_folder
from pollenedge.frames.layout import END_MAGIC
from pollenedge.store.files import FileVersion

PATIENCE_S = 10.0
"""How long a file that looks unfinished must rest before it is read as it is."""

_SETTLE_S = 0.7  # a .raw or JSON has no mark that says it is complete
_OLD_S = 600  # no longer being written, nor worth watching on every poll
_RELIST_S = 2.5  # some file systems keep times to 2 s, which hides a second change
_SWEEP_SHARE = 0.002  # of the time, spent looking for files rewritten in place
_SWEEP_PAUSE_S = 1.0

Consumed = Callable[[str], dict[str, tuple[int, int]]]
"""Gives size and modification time, by name, of the files already taken from a folder."""


@dataclass
class _Folder:
    mtime_ns: int | None = None
    relist_at: float | None = None
    swept_at: float = 0
    subfolders: list[str] = field(default_factory=list)


@dataclass
class _Watched:
    """A file that may still be growing."""

    version: FileVersion
    since: float
    looks_whole: bool
    rest_s: float
    taken: bool = False


class FolderSource:
    def __init__(
        self,
        root: Path,
        consumed: Consumed,
        log: FilteringBoundLogger,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.root, self._consumed, self._log, self._clock = root, consumed, log, clock
        self._folders: dict[str, _Folder] = {}
        self._watched: dict[str, _Watched] = {}
        self._failing: set[str] = set()
        self._sweep_at = clock() + _SWEEP_PAUSE_S

    def poll(self) -> Iterator[FileVersion]:
        """Yield the new or changed files that are ready, in name order."""
        for key in sorted(self._watched):
            yield from self._examine(key)
        yield from self._visit("", depth=0)
        if self._folders and self._clock() >= self._sweep_at:
            yield from self._sweep()

    def retry_later(self, file: FileVersion) -> None:
        self._watched[file.key] = _Watched(file, self._clock(), False, PATIENCE_S)

    def look_again(self) -> None:
        """List every folder on the next poll, since files were struck off the consumed ones."""
        self._folders.clear()

    def _visit(self, key: str, depth: int) -> Iterator[FileVersion]:
        folder = self._folders.setdefault(key, _Folder())
        names: list[str] = []
        try:
            check_depth(self.root / key, depth)
            mtime_ns = (self.root / key).stat().st_mtime_ns
            changed = mtime_ns != folder.mtime_ns
            if changed or (folder.relist_at is not None and self._clock() >= folder.relist_at):
                names, folder.subfolders = list_folder(self.root / key)
                is_recent = abs(time.time() - mtime_ns / 1e9) < _OLD_S or folder.mtime_ns
                folder.relist_at = self._clock() + _RELIST_S if changed and is_recent else None
                folder.mtime_ns = mtime_ns
        except (OSError, FileError) as error:
            del self._folders[key]
            if key not in self._failing:
                self._log.error("cannot read folder; will keep trying", cause=str(error))
            self._failing.add(key)
            return
        self._failing.discard(key)
        consumed = self._consumed(key) if names else {}
        for name in names:
            if name not in consumed and os.path.join(key, name) not in self._watched:
                yield from self._examine(os.path.join(key, name))
        for name in folder.subfolders:
            yield from self._visit(os.path.join(key, name), depth + 1)

    def _sweep(self) -> Iterator[FileVersion]:
        """Check the files of one folder: rewriting a file does not change its folder's time."""
        started = self._clock()
        key, folder = min(self._folders.items(), key=lambda item: item[1].swept_at)
        folder.swept_at, consumed = started, self._consumed(key)
        try:
            names, folder.subfolders = list_folder(self.root / key)
        except OSError:
            del self._folders[key]  # the next visit reports it, unless it was removed
            return
        versions = ((name, self._version(os.path.join(key, name))) for name in names)
        changed = [
            found.key for name, found in versions if found and found[1:] != consumed.get(name)
        ]
        spent_s = self._clock() - started
        self._sweep_at = self._clock() + max(_SWEEP_PAUSE_S, spent_s / _SWEEP_SHARE)
        for file_key in changed:
            if file_key not in self._watched:
                yield from self._examine(file_key)

    def _examine(self, key: str) -> Iterator[FileVersion]:
        version, watched, now = self._version(key), self._watched.get(key), self._clock()
        if version is None:
            self._watched.pop(key, None)
            return
        if watched is None or watched.version != version:
            whole = _looks_whole(self.root / key)
            rest_s = _rest_needed(version, whole, was_whole=bool(watched and watched.looks_whole))
            watched = self._watched[key] = _Watched(version, now, whole, rest_s)
        if not watched.taken and now - watched.since >= watched.rest_s:
            watched.taken = True
            if watched.rest_s == 0:
                del self._watched[key]
            yield version
        elif watched.taken and now - watched.since > _OLD_S:
            del self._watched[key]

    def _version(self, key: str) -> FileVersion | None:
        try:
            status = os.stat(os.path.join(self.root, key))
        except OSError:
            return None
        return FileVersion(key, status.st_size, status.st_mtime_ns)


def _rest_needed(file: FileVersion, looks_whole: bool, was_whole: bool) -> float:
    if not looks_whole:
        return PATIENCE_S
    if file.key.lower().endswith(".zip") or time.time() - file.mtime_ns / 1e9 > _OLD_S:
        return 0
    # A file that grows by whole frames looks whole at every pause.
    return PATIENCE_S if was_whole else _SETTLE_S


def _looks_whole(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        return zipfile.is_zipfile(path)  # its directory is written last
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 64, 0))
            tail = file.read()
    except OSError:
        return False
    if path.suffix.lower() == ".json":
        return tail.rstrip().endswith((b"]", b"}"))
    return tail.endswith(END_MAGIC)
