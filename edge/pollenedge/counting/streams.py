"""The rules of time for streams, which have no files to go by. The detection counter stands in."""

from collections import defaultdict
from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

import msgspec

from pollenedge.arrays import Array
from pollenedge.counting.clock import MAX_AHEAD_S, MISMATCH_S
from pollenedge.counting.coverage import NO_AIR_MINUTES
from pollenedge.counting.minute import Quality
from pollenedge.counting.seen import Sighting
from pollenedge.frames.batch import Frames
from pollenedge.frames.layout import COUNTER_WRAP, FRAMES_PER_MINUTE_CAP
from pollenedge.frames.names import minute_file_path
from pollenedge.frames.writer import write_zip
from pollenedge.store import Store
from pollenedge.store.files import FileVersion, Stamp
from pollenedge.times import MINUTE_S, period_start


class Mark(NamedTuple):
    """A frame's place in its stream."""

    serial: int = -1
    time_ms: int = 0
    counter: int = 0


def marks(headers: Array) -> list[Mark]:
    return [Mark(*row) for row in headers[["serial", "time_ms", "counter"]].tolist()]


def read_mark(store: Store, name: str) -> Mark:
    return msgspec.json.decode(store.notes.get(name, b"[]"), type=Mark)


def stream_coverage(
    previous: Mark, frames: list[Mark], is_new: Array
) -> tuple[dict[int, float], dict[int, set[Quality]]]:
    """The seconds that new frames vouch for, and the marks, by minute.

    If the counter goes up by one, nothing was missed in the pause before a frame, however
    long. If it goes up by five, a fifth of the pause counts.
    """
    seconds: dict[int, float] = defaultdict(float)
    quality: dict[int, set[Quality]] = defaultdict(set)
    for before, frame, new in zip([previous, *frames], frames, is_new.tolist(), strict=False):
        start_s, end_s = before.time_ms / 1000, frame.time_ms / 1000
        step = (frame.counter - before.counter) % COUNTER_WRAP
        if not new or before.serial != frame.serial or end_s < start_s:
            continue
        own_minute = period_start(int(end_s), "1m")
        if not 0 < step <= FRAMES_PER_MINUTE_CAP * (1 + (end_s - start_s) / MINUTE_S):
            quality[own_minute].add("counter_restart")
        elif end_s - start_s < NO_AIR_MINUTES * MINUTE_S:
            for minute in range(period_start(int(start_s), "1m"), own_minute + 1, MINUTE_S):
                # Where all frames were missed, nothing was measured.
                if step == 1 or minute == own_minute:
                    begin_s = max(start_s, minute) if step == 1 else start_s
                    seconds[minute] += (min(end_s, minute + MINUTE_S) - begin_s) / step
            if step > 1:
                quality[own_minute].add("counter_gap")
    return seconds, quality


class StreamGate:
    """Puts frames with a wrong clock aside as minute files, to which the rules for files apply."""

    def __init__(self, store: Store, spool: Path, zone: tzinfo, now: Callable[[], float]) -> None:
        self._store, self._spool, self._zone, self._now = store, spool, zone, now
        self._open_path = spool / ".open-minute"
        self._last, self._trusted = read_mark(store, "stream_last"), True
        spool.mkdir(exist_ok=True)

    def admit(self, frames: Frames) -> Frames:
        newest, is_new = (
            read_mark(self._store, "stream_newest"),
            Sighting(self._store, frames.headers).is_new,
        )
        admitted = []
        for position, frame in enumerate(marks(frames.headers)):
            # Old frames are right if they follow ones already counted, as when a sender restarts.
            steps_back = frame.time_ms < self._last.time_ms - 1000 * MISMATCH_S
            is_old = (
                frame.serial == newest.serial and frame.time_ms < newest.time_ms - 1000 * MISMATCH_S
            )
            catching_up = not self._trusted and frame.time_ms <= newest.time_ms
            self._trusted = not is_new[position] or not (catching_up or (is_old and steps_back))
            self._last = frame
            if self._trusted and frame.time_ms / 1000 <= self._now() + MAX_AHEAD_S:
                admitted.append(position)
                newest = max(
                    newest, frame, key=lambda mark: (mark.serial == frame.serial, mark.time_ms)
                )
            else:
                self._put_aside(frames.frame_bytes(position), frame, newest)
        if admitted:
            self._close_minute()
        return frames if len(admitted) == len(frames) else frames.only(admitted)

    def _put_aside(self, content: bytes, frame: Mark, newest: Mark) -> None:
        minute = period_start(frame.time_ms // 1000, "1m")
        if minute != self._store.notes.get("spool_minute") or not self._open_path.exists():
            self._close_minute()
            number = self._store.notes.get("spool_number", 0) + 1
            with self._store.transaction():
                if newest.serial == frame.serial and newest.time_ms != self._store.notes.get(
                    "spool_after"
                ):
                    # Stands for the frames counted so far, so that the files are compared with it.
                    stamp = Stamp(frame.serial, number, period_start(newest.time_ms // 1000, "1m"))
                    self._store.files.put(FileVersion(f"stream-{number}"), stamp)
                    self._store.notes.put("spool_after", newest.time_ms)
                    number += 1
                self._store.notes.put("spool_minute", minute)
                self._store.notes.put("spool_number", number)
        with self._open_path.open("ab") as file:
            file.write(content)

    def _close_minute(self) -> None:
        if self._open_path.exists():
            notes = self._store.notes
            path = self._spool / minute_file_path(
                notes.get("spool_number", 0), notes.get("spool_minute", 0), self._zone
            )
            content = self._open_path.read_bytes()
            while path.exists():  # after a crash just here, or under a store made anew
                path = path.with_stem(path.stem + "_again")
            write_zip(path, content)
            self._open_path.unlink()
