"""The station's memory: one SQLite file. All its SQL is here."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from pollenedge.counting.minute import Minute
from pollenedge.model.manifest import Manifest, ModelClass
from pollenedge.times import PERIODS_S, period_start
from pollenedge.versioned import check_version

FORMAT_VERSION = 1
STORE_FILE = "store.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE models (id INTEGER PRIMARY KEY, sha256 TEXT UNIQUE, name TEXT, classes BLOB);
-- Input that was consumed. Names are bytes because a file's need not be valid text.
CREATE TABLE files (
    folder BLOB, name BLOB, size INTEGER, mtime_ns INTEGER,
    serial INTEGER, number INTEGER, minute INTEGER, last_counter INTEGER, held TEXT,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE INDEX files_by_number ON files (number) WHERE number IS NOT NULL AND held IS NULL;
CREATE INDEX held_by_number ON files (number) WHERE held IS NOT NULL;
CREATE TABLE seen (minute INTEGER PRIMARY KEY, marks BLOB);
CREATE TABLE minutes (start INTEGER PRIMARY KEY, revision INTEGER, tally BLOB);
-- Periods with a revision that the broker has not accepted yet.
CREATE TABLE outbox (
    start INTEGER, period TEXT, revision INTEGER, PRIMARY KEY (start, period)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_STAMP = "serial, number, minute, last_counter, held"

_decode_minute = msgspec.json.Decoder(Minute).decode


class FileVersion(NamedTuple):
    key: str
    """The path below the source's root, so that the root can move."""
    size: int = 0
    mtime_ns: int = 0


class Stamp(NamedTuple):
    """Where a file stands in its instrument's sequence."""

    serial: int | None = None
    number: int | None = None
    minute: int | None = None
    last_counter: int | None = None
    held: str | None = None


class StoredModel(NamedTuple):
    sha256: str
    name: str
    classes: list[ModelClass]


class Unsent(NamedTuple):
    start: int
    period: str
    revision: int


class Store:
    def __init__(self, path: Path | None) -> None:
        """Open or create the store at `path`; with None, one on disk that vanishes on closing."""
        self._db = sqlite3.connect(path or "", isolation_level=None)
        self._models: dict[int, StoredModel] = {}
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        check_version(path or Path(), version, FORMAT_VERSION)
        # A power cut may undo the last transactions but never tears one; their files are reread.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        if version == 0:
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def swap_note(self, name: str, value: bytes) -> bytes | None:
        """Set a note, and return what it was."""
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", [name, value])
        return bytes(row[0]) if row else None

    # Models

    def add_model(self, sha256: str, manifest: Manifest) -> int:
        self._db.execute(
            "INSERT OR IGNORE INTO models VALUES (NULL, ?, ?, ?)",
            [sha256, manifest.name, msgspec.json.encode(manifest.classes)],
        )
        return int(
            self._db.execute("SELECT id FROM models WHERE sha256 = ?", [sha256]).fetchone()[0]
        )

    def model(self, model_id: int) -> StoredModel:
        if model_id not in self._models:
            query = "SELECT sha256, name, classes FROM models WHERE id = ?"
            sha256, name, classes = self._db.execute(query, [model_id]).fetchone()
            classes = msgspec.json.decode(classes, type=list[ModelClass])
            self._models[model_id] = StoredModel(sha256, name, classes)
        return self._models[model_id]

    # Files

    def put_file(self, file: FileVersion, stamp: Stamp | None = None) -> None:
        """Without a stamp, a known file keeps the one that it has."""
        row = [*_split_key(file.key), file.size, file.mtime_ns, *(stamp or Stamp())]
        if stamp:
            self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        else:
            self._db.execute(
                "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET size = excluded.size, mtime_ns = excluded.mtime_ns",
                row,
            )

    def files_in(self, folder: str) -> dict[str, tuple[int, int]]:
        """The size and modification time of a folder's consumed files, by name."""
        query = "SELECT name, size, mtime_ns FROM files WHERE folder = ?"
        rows = self._db.execute(query, [os.fsencode(folder)])
        return {os.fsdecode(name): (size, mtime_ns) for name, size, mtime_ns in rows}

    def stamp_of(self, number: int, serial: int | None) -> Stamp | None:
        """The booked or held file with this number, of this instrument or, with None, of any."""
        same = "number = ?1 AND (?2 IS NULL OR serial = ?2)"
        row = self._db.execute(
            f"SELECT {_STAMP} FROM files WHERE {same} AND held IS NULL UNION ALL "
            f"SELECT {_STAMP} FROM files WHERE {same} AND held IS NOT NULL LIMIT 1",
            [number, serial],
        ).fetchone()
        return Stamp(*row) if row else None

    def booked_neighbour(self, stamp: Stamp, *, later: bool) -> Stamp | None:
        """The same instrument's booked file with the nearest lower, or later, running number."""
        if stamp.number is None or stamp.serial is None:
            return None
        row = self._db.execute(
            f"SELECT {_STAMP} FROM files WHERE number {'>' if later else '<'} ? AND serial = ? "
            f"AND held IS NULL ORDER BY number {'ASC' if later else 'DESC'} LIMIT 1",
            [stamp.number, stamp.serial],
        ).fetchone()
        return Stamp(*row) if row else None

    def held_files(self, reason: str) -> Iterator[tuple[str, Stamp]]:
        """Files without a running number first, then from the highest number down."""
        query = f"SELECT folder, name, {_STAMP} FROM files WHERE held IS NOT NULL AND held = ?"
        for order in ("AND number IS NULL", "AND number IS NOT NULL ORDER BY number DESC"):
            for folder, name, *stamp in self._db.execute(f"{query} {order}", [reason]):
                yield os.fsdecode(os.path.join(folder, name)), Stamp(*stamp)

    def count_held_files(self) -> int:
        query = "SELECT count(*) FROM files WHERE held IS NOT NULL"
        return int(self._db.execute(query).fetchone()[0])

    def forget_file(self, key: str) -> None:
        self._db.execute("DELETE FROM files WHERE folder = ? AND name = ?", _split_key(key))

    def forget_held_files(self) -> None:
        self._db.execute("DELETE FROM files WHERE held IS NOT NULL")

    # Frames

    def seen_marks(self, minute: int) -> bytes:
        row = self._db.execute("SELECT marks FROM seen WHERE minute = ?", [minute]).fetchone()
        return bytes(row[0]) if row else b""

    def put_seen_marks(self, minute: int, marks: bytes) -> None:
        self._db.execute("REPLACE INTO seen VALUES (?, ?)", [minute, marks])

    # Counts

    def put_minute(self, start: int, minute: Minute) -> None:
        """Store a minute under a new revision, and queue it with its hour and day."""
        # Following the clock keeps revisions rising even when the store is made anew.
        (revision,) = self._db.execute(
            "INSERT INTO notes VALUES ('revision', ?1) "
            "ON CONFLICT DO UPDATE SET value = max(value + 1, ?1) RETURNING value",
            [time.time_ns() // 10**6],
        ).fetchone()
        tally = msgspec.json.encode(minute)
        self._db.execute("REPLACE INTO minutes VALUES (?, ?, ?)", [start, revision, tally])
        self._db.executemany(
            "REPLACE INTO outbox VALUES (?, ?, ?)",
            [(period_start(start, period), period, revision) for period in PERIODS_S],
        )

    def minute(self, start: int) -> Minute | None:
        return dict(self.minutes(start, start + 1)).get(start)

    def minutes(self, start: int, end: int) -> Iterator[tuple[int, Minute]]:
        query = "SELECT start, tally FROM minutes WHERE start >= ? AND start < ? ORDER BY start"
        return ((s, _decode_minute(tally)) for s, tally in self._db.execute(query, [start, end]))

    def revision(self, start: int, end: int) -> int:
        query = "SELECT max(revision) FROM minutes WHERE start >= ? AND start < ?"
        return int(self._db.execute(query, [start, end]).fetchone()[0])

    def period_starts(self, period: str) -> Iterator[int]:
        query = "SELECT DISTINCT start - start % ? AS first FROM minutes ORDER BY first"
        return (start for (start,) in self._db.execute(query, [PERIODS_S[period]]))

    def minute_range(self) -> tuple[int, int] | None:
        """The starts of the first and the last minute booked."""
        first, last = self._db.execute(
            "SELECT (SELECT min(start) FROM minutes), (SELECT max(start) FROM minutes)"
        ).fetchone()
        return None if first is None else (first, last)

    # Outbox

    def unsent(self, limit: int) -> list[Unsent]:
        query = "SELECT start, period, revision FROM outbox ORDER BY start LIMIT ?"
        return [Unsent(*row) for row in self._db.execute(query, [limit])]

    def mark_sent(self, sent: list[Unsent]) -> None:
        """A period that was revised since stays in the outbox."""
        query = "DELETE FROM outbox WHERE start = ? AND period = ? AND revision = ?"
        with self.transaction():
            self._db.executemany(query, sent)


def _split_key(key: str) -> tuple[bytes, bytes]:
    return os.path.split(os.fsencode(key))
