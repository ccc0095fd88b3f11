"""Classify files, and book them into a temporary store by the station's own rules."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from pollenedge.counting.ledger import Ledger
from pollenedge.counting.report import Counts, Reporter
from pollenedge.errors import FileError
from pollenedge.frames.folders import reading_order, walk_files
from pollenedge.offline.tables import ParticlesTable
from pollenedge.pipeline import Particles, Pipeline, collect
from pollenedge.store import Store
from pollenedge.store.files import FileVersion
from pollenedge.times import MINUTE_S

_DAMAGE_NAMED = 5  # per file


@dataclass
class FileTotals:
    read: int = 0
    unreadable: int = 0
    held: int = 0
    damaged: int = 0
    lost_frames: int = 0
    repeated_frames: int = 0
    flagged: int = 0


def named_files(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """Each file with its name in the tables: its path below the folder given, or its own name."""
    # A shell's * puts the converter's JSON just before the zip that it was made from.
    namesakes = (group for _, group in groupby(paths, lambda path: (path.parent, path.stem)))
    for root in (
        p for group in namesakes for p in sorted(group, key=lambda p: reading_order(p.name))
    ):
        for path in walk_files(root):
            yield path, path.name if path == root else str(path.relative_to(root))


class ClassifyJob:
    def __init__(
        self,
        pipeline: Pipeline,
        particles: ParticlesTable | None,
        tell: Callable[[str], None],
    ) -> None:
        """`tell` gets a line about each file that needs attention."""
        self._pipeline, self._particles, self._tell = pipeline, particles, tell
        self._store = Store(None)
        self._ledger = Ledger(self._store, pipeline)
        self._reporter = Reporter(self._store, "", pipeline.rules.taxa)
        self.totals = FileTotals()

    def close(self) -> None:
        self._store.close()

    def add(self, path: Path, name: str) -> None:
        failures: list[str] = []
        reading = collect(self._batches(path, name, failures))
        if failures:
            self.totals.unreadable += 1
            self._tell(f"error: {path}: {failures[0]}")
            return
        booking = self._ledger.book(FileVersion(os.fspath(path)), reading)
        self.totals.read += 1
        self.totals.held += bool(booking.hold_cause)
        self.totals.damaged += bool(reading.damage)
        self.totals.lost_frames += reading.lost_frames
        self.totals.repeated_frames += booking.repeats
        self.totals.flagged += int(np.count_nonzero(reading.verdicts["flags"])) * bool(
            booking.counted
        )
        for damage in reading.damage[:_DAMAGE_NAMED]:
            self._tell(f"warning: {path}: damaged: {damage}")
        if len(reading.damage) > _DAMAGE_NAMED:
            self._tell(f"warning: {path}: damaged in {len(reading.damage)} places in all")
        if booking.mismatch:
            self._tell(f"warning: {path}: clock_mismatch: {booking.mismatch}")
        if booking.hold_cause:
            self._tell(f"error: {path}: left out of the counts: {booking.hold_cause}")

    def periods(self, period: str) -> Iterator[Counts]:
        return (self._reporter.period(period, s) for s in self._store.minutes.period_starts(period))

    def overall(self) -> Counts | None:
        booked = self._store.minutes.first_and_last()
        return self._reporter.span("all", booked[0], booked[1] + MINUTE_S) if booked else None

    def _batches(self, path: Path, name: str, failures: list[str]) -> Iterator[Particles]:
        for batch in _until_failure(self._pipeline.classify_file(path), failures):
            if self._particles and len(batch.frames):
                self._particles.write(name, batch)
            yield batch


def _until_failure(batches: Iterator[Particles], failures: list[str]) -> Iterator[Particles]:
    """Catch only what reading raises: failing to write a table must end the whole job."""
    try:
        yield from batches
    except FileError as error:
        failures.append(error.cause)
    except OSError as error:
        failures.append(error.strerror or str(error))
